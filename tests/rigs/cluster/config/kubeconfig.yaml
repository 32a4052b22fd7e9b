apiVersion: v1
kind: Config
current-context: rig
contexts:
  - name: rig
    context: {cluster: rig, user: admin}
clusters:
  - name: rig
    cluster: {server: "https://127.0.0.1:443", certificate-authority: /run/rig/tls.crt}
users:
  - name: admin
    user: {token: "@TOKEN@"}
