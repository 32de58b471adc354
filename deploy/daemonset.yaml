# Profiles every Python process of each node. It needs Kubernetes 1.30, an image made from deploy/Containerfile,
# a namespace whose Pod Security level is `privileged` (for hostPID), and this secret:
#   kubectl create secret generic truthprof-store --from-literal=address=clickhouse://... \
#     --from-literal=user=... --from-file=password=...
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: truthprof-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: truthprof-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: truthprof-agent
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: agent
          image: registry.invalid/truthprof:0.1.0 # Put your own registry here.
          command: [truthprof, agent, --all, --spool, /var/lib/truthprof/spool, --label, "host=$(NODE_NAME)"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # The store is not on the command line, where any user of the node could read it.
            - name: TRUTHPROF_STORE
              valueFrom:
                secretKeyRef:
                  name: truthprof-store
                  key: address
            - name: TRUTHPROF_STORE_USER
              valueFrom:
                secretKeyRef:
                  name: truthprof-store
                  key: user
            - name: TRUTHPROF_STORE_PASSWORD_FILE
              value: /etc/truthprof/password
          # The sampler must wake on time, on its target's CPU. A CPU limit would make it late, and with the static
          # CPU manager, a whole CPU as both request and limit would tie it to that one.
          resources:
            requests:
              cpu: 50m
              memory: 150Mi
            limits:
              memory: 512Mi
          securityContext:
            # Kubernetes sets no ambient capabilities, so any other user would lose those below.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # These two can read any secret on the node.
              add:
                - SYS_PTRACE # Reads other users' memory.
                - DAC_READ_SEARCH # Opens their environ, fd and syscall in /proc.
                # - SYS_NICE # SCHED_FIFO: fewer late samples on a busy node, above all before Linux 6.12.
                # - SYS_ADMIN # setns, to reach heap and event probes in other pods. Time is sampled without it.
                # - DAC_OVERRIDE # Writes to /proc/PID/mem, to wire the allocator hook into other users' processes.
            seccompProfile:
              type: RuntimeDefault
            # The default profiles forbid reading processes outside of them.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: state
              mountPath: /var/lib/truthprof
            - name: store
              mountPath: /etc/truthprof
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        # On the node, so that windows that are not yet delivered outlive the pod.
        - name: state
          hostPath:
            path: /var/lib/truthprof-agent
            type: DirectoryOrCreate
        - name: store
          secret:
            secretName: truthprof-store
            defaultMode: 0400
        - name: tmp
          emptyDir: {}
