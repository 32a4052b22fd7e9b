# Made from the chart by `make deploy`. Set the image, and your config in the ConfigMap.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: devherd
  namespace: kube-system
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: devherd
  namespace: kube-system
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    # yaml-language-server: $schema=../../docs/config.schema.json
    domain: example.com
    resources:
      - name: fuse
        match: {path: /dev/fuse}
        shares: 100
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: devherd.kube-system
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
rules:
  # It asks only for its own Node and that node's pods, but RBAC cannot say so.
  - {apiGroups: [""], resources: [pods, nodes], verbs: [watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # So as never to offer a disk that has one.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch]}
  # To withdraw the unbound volumes of an entry with `api: volume` that has been removed.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [delete]}
  # To replace a pod after a replug, and to clear away those that a reboot has failed.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: devherd.kube-system
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: devherd.kube-system}
subjects:
  - {kind: ServiceAccount, name: devherd, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: devherd
  namespace: kube-system
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    # Tells the next upgrade whether it may overlap with these pods.
    devherd/device-plugins: "true"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: devherd
      app.kubernetes.io/instance: "devherd"
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # When the older of two device plugins leaves, the kubelet drops the newer too.
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: devherd
        app.kubernetes.io/name: devherd
        app.kubernetes.io/version: 0.1.0
    spec:
      # udevd's events reach only its own network namespace, and the node's interfaces are there.
      hostNetwork: true
      automountServiceAccountToken: true
      # If it were left out, the API server would keep an earlier revision's.
      serviceAccountName: devherd
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: devherd
          image: "localhost/devherd:0.1.0"
          imagePullPolicy: IfNotPresent
          env:
            - {name: DEVHERD_LISTEN, value: "127.0.0.1:28826"}
            - {name: DEVHERD_KUBELET_ROOT, value: "/var/lib/kubelet"}
            - {name: DEVHERD_PLUGIN_DIRECTORY, value: /var/lib/kubelet/device-plugins}
            - {name: DEVHERD_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: DEVHERD_CLUSTER, value: "true"}
            - {name: DEVHERD_INSTANCE, value: "kube-system/devherd"}
          ports:
            - {name: http, containerPort: 28826}
          livenessProbe:
            httpGet: {path: /healthz, port: 28826, host: 127.0.0.1}
            initialDelaySeconds: 30
            periodSeconds: 10
            timeoutSeconds: 6
          readinessProbe:
            httpGet: {path: /readyz, port: 28826, host: 127.0.0.1}
            periodSeconds: 5
            timeoutSeconds: 5
          # Its usual place is in /dev, which is the host's.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 250m
              memory: 251Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            privileged: false
            readOnlyRootFilesystem: true
            runAsUser: 0
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - {name: config, mountPath: /etc/devherd, readOnly: true}
            - {name: runtime, mountPath: /run/devherd}
            - {name: state, mountPath: /var/lib/devherd}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: "/var/lib/kubelet/pod-resources", readOnly: true}
            - {name: dev, mountPath: /dev, readOnly: true}
            - {name: volume-links, mountPath: /dev/disk/devherd}
            - {name: udev, mountPath: /run/udev, readOnly: true}
            - {name: init, mountPath: /host/proc/1, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: cdi, mountPath: /var/run/cdi}
            - {name: device-info, mountPath: /var/run/k8s.cni.cncf.io/devinfo/dp}
      volumes:
        # As a folder, which the kubelet updates in place. devherd reloads it.
        - name: config
          configMap: {name: devherd}
        # Its processes' sockets, reports and recent logs.
        - name: runtime
          emptyDir: {medium: Memory}
        # Departed devices, held hardware and prepared claims must outlast the pod.
        - name: state
          hostPath: {path: "/var/lib/devherd/kube-system_devherd", type: DirectoryOrCreate}
        # To register, and to read the answers that the kubelet will replay.
        - name: device-plugins
          hostPath: {path: "/var/lib/kubelet/device-plugins", type: Directory}
        # To learn which pod holds which device, and what the kubelet believes.
        - name: pod-resources
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
        # To see nodes and links come and go. The pod may not open them.
        - name: dev
          hostPath: {path: /dev, type: Directory}
        # The paths of its PersistentVolumes. A bound one outlasts its entry in the config.
        - name: volume-links
          hostPath: {path: /dev/disk/devherd, type: DirectoryOrCreate}
        # Labels, serials and links. Without it udevd's events do not arrive either.
        - name: udev
          hostPath: {path: /run/udev, type: DirectoryOrCreate}
        # The host's mount table, so as never to offer a disk that the host is using.
        - name: init
          hostPath: {path: /proc/1, type: Directory}
        # Links whose times tell when containers restarted. The logs that they lead to are not mounted.
        - name: container-logs
          hostPath: {path: /var/log/containers, type: DirectoryOrCreate}
        # Where the runtime reads what containers get through CDI.
        - name: cdi
          hostPath: {path: "/var/run/cdi", type: DirectoryOrCreate}
        # Where Multus reads about the network devices that pods get.
        - name: device-info
          hostPath: {path: /var/run/k8s.cni.cncf.io/devinfo/dp, type: DirectoryOrCreate}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: devherd.kube-system.deletions
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiVersions: ["*"], apiGroups: [""], resources: [pods], operations: [DELETE]}
  matchConditions:
    - name: is-devherd
      expression: request.userInfo.username == "system:serviceaccount:kube-system:devherd"
  variables:
    - name: ownNodes
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
    # The node of a slice, a volume or a bound pod cannot change, so either version will do.
    - name: subject
      expression: 'request.operation == "CREATE" ? object : oldObject'
  validations:
    - expression: |-
        has(variables.subject.spec.nodeName) && variables.subject.spec.nodeName in variables.ownNodes
      message: devherd may delete only the pods of the node that its pod runs on
      reason: Forbidden
    - expression: |-
        oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
      message: devherd may delete only a pod that has a controller
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: devherd.kube-system.events
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiVersions: ["*"], apiGroups: [""], resources: [events], operations: [CREATE]}
  matchConditions:
    - name: is-devherd
      expression: request.userInfo.username == "system:serviceaccount:kube-system:devherd"
  variables:
    - name: ownNodes
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
    # The node of a slice, a volume or a bound pod cannot change, so either version will do.
    - name: subject
      expression: 'request.operation == "CREATE" ? object : oldObject'
  validations:
    - expression: |-
        object.source.?component.orValue("") == "devherd" && object.source.?host.orValue("") in variables.ownNodes &&
          (object.involvedObject.kind in ["Pod", "PersistentVolumeClaim"] || (object.involvedObject.kind == "Node" && object.involvedObject.name in variables.ownNodes))
      message: devherd may send Events only from the node that its pod runs on
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: devherd.kube-system.volumes
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Node}
  matchConstraints:
    resourceRules:
      - {apiVersions: ["*"], apiGroups: [""], resources: [persistentvolumes], operations: [CREATE, DELETE]}
  matchConditions:
    - name: is-devherd
      expression: request.userInfo.username == "system:serviceaccount:kube-system:devherd"
  variables:
    - name: ownNodes
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
    # The node of a slice, a volume or a bound pod cannot change, so either version will do.
    - name: subject
      expression: 'request.operation == "CREATE" ? object : oldObject'
  validations:
    - expression: |-
        variables.subject.metadata.?labels[?"app.kubernetes.io/managed-by"].orValue("") == "devherd" &&
        variables.subject.metadata.name.startsWith("devherd-") &&
        has(variables.subject.spec.local) &&
        (request.operation == "DELETE" || object.spec.local.path == "/dev/disk/devherd/" + object.metadata.name) &&
        variables.subject.spec.volumeMode == "Block" && variables.subject.spec.persistentVolumeReclaimPolicy == "Retain"
      message: devherd may make or delete only its own local block volumes
      reason: Forbidden
    - expression: |-
        size(variables.ownNodes) == 1 && (!(params.metadata.name in variables.ownNodes) ||
          variables.subject.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([]).map(term,
            term.?matchExpressions.orValue([]).map(each, [each.key, each.operator] + each.?values.orValue([]))
          ) == [[["kubernetes.io/hostname", "In", string(params.metadata.labels["kubernetes.io/hostname"])]]])
      message: devherd may make or delete only the volumes of the node that its pod runs on
      reason: Forbidden
    - expression: |-
        !has(variables.subject.spec.claimRef) && !("pv.kubernetes.io/bound-by-controller" in variables.subject.metadata.?annotations.orValue({}))
      message: devherd may make or delete only a volume that no claim has had
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: devherd.kube-system.deletions
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: devherd.kube-system.deletions
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: devherd.kube-system.events
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: devherd.kube-system.events
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: devherd.kube-system.volumes
  labels:
    app.kubernetes.io/name: devherd
    app.kubernetes.io/instance: "devherd"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: devherd.kube-system.volumes
  paramRef: {selector: {}, parameterNotFoundAction: Deny}
  validationActions: [Deny]
