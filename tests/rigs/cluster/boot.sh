#!/bin/bash
# Runs inside the namespaces: starts every daemon and returns once a pod can be scheduled.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

make_credentials() {
    local token
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=rig \
        -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:$API_SERVICE_IP" \
        -keyout tls.key -out tls.crt 2>"$STATE/log/openssl.log"
    openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >tokens.csv
    sed "s/@TOKEN@/$token/" "$RIG/config/kubeconfig.yaml" >kubeconfig
}

# An unknown gate is fatal, so each is set only from the release that brought it.
configure_features() {
    local minor
    minor=$(kubelet --version | cut -d. -f2)
    gates=
    apis=
    cp "$RIG/config/kubelet.yaml" kubelet.yaml
    if ((minor >= 31)); then
        gates=ResourceHealthStatus=${RESOURCE_HEALTH_STATUS:-true}
    fi
    if ((minor >= 32)); then
        gates+=,KubeletCrashLoopBackOffMax=true
        echo 'crashLoopBackOff: {maxContainerRestartPeriod: 1s}' >>kubelet.yaml
    fi
    if ((minor >= 34)); then
        gates+=,DRAExtendedResource=${DRA_EXTENDED_RESOURCE:-true}
    fi
    # DRA is in beta, and off by default, in these two.
    case $minor in
    32) apis=resource.k8s.io/v1beta1=true ;;
    33) apis=resource.k8s.io/v1beta1=true,resource.k8s.io/v1beta2=true ;;
    esac
    gates+=${apis:+,DynamicResourceAllocation=true}
    echo "featureGates: {${gates//=/: }}" >>kubelet.yaml
}

start_api_server() {
    start_daemon etcd --data-dir /var/lib/etcd --listen-peer-urls http://127.0.0.1:2380 \
        --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
    start_daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 \
        --advertise-address "$NODE_IP" --secure-port 443 \
        --tls-cert-file tls.crt --tls-private-key-file tls.key \
        --token-auth-file tokens.csv --authorization-mode RBAC \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
        --service-account-issuer rig --service-cluster-ip-range "${API_SERVICE_IP%.*}.0/24" \
        --kubelet-preferred-address-types InternalIP --allow-privileged \
        --feature-gates "$gates" --runtime-config "$apis" \
        --audit-policy-file "$RIG/config/audit.yaml" --audit-log-path "$STATE/log/audit.log"
}

start_runtime() {
    mkdir cni-config
    cp "$RIG/config/network.conflist" cni-config/
    ln -s "$STATE/cni" cni-plugins
    "$RIG/busybox-image.sh" >busybox.tar
    start_containerd
    ctr images import busybox.tar >/dev/null
}

start_controllers() {
    local shared=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
        --feature-gates "$gates")
    start_daemon kube-scheduler "${shared[@]}"
    start_daemon kube-controller-manager "${shared[@]}" \
        --service-account-private-key-file accounts.key --root-ca-file tls.crt \
        --flex-volume-plugin-dir /var/lib/kubelet/volumeplugins
}

node_is_schedulable() {
    local template='{.status.conditions[?(@.type=="Ready")].status}{.spec.taints}'
    [[ $(kubectl get node rig --output "jsonpath=$template") == True ]]
}

cd "$PRIVATE" || die "boot.sh is for up.sh to start, inside the cluster"
make_credentials
configure_features
start_api_server
start_runtime
wait_for 120 "the API server" kubectl get --raw /readyz
start_controllers
"$RIG/kubelet.sh" start
wait_for 120 "the node to be ready" node_is_schedulable
wait_for 60 "the controllers" kubectl get serviceaccount/default configmap/kube-root-ca.crt
