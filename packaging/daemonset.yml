# Runs `prof guard` on every node, and keeps its incidents in /var/lib/prof-guard there.
# Build an image that has prof on its PATH, and put its name below.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: prof-guard
spec:
  selector:
    matchLabels: { app: prof-guard }
  template:
    metadata:
      labels: { app: prof-guard }
    spec:
      # It sees other containers' threads, and through /proc their programs.
      hostPID: true
      automountServiceAccountToken: false
      containers:
        - name: guard
          image: prof
          command: [prof, guard, --backend, bpf, --dir, /incidents, --prometheus, "0.0.0.0:9464"]
          ports:
            - { name: metrics, containerPort: 9464 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # These are explained in prof-guard@.service. Where kernel.perf_event_paranoid is above 2, add
            # SYS_ADMIN, and allow privilege escalation, without which Kubernetes refuses that one.
            capabilities:
              drop: [ALL]
              # Before Linux 5.11, add SYS_RESOURCE.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, SYS_NICE]
            seccompProfile: { type: RuntimeDefault }
            # The default profile keeps it from reading processes that have another.
            appArmorProfile: { type: Unconfined }
          volumeMounts:
            - { name: incidents, mountPath: /incidents }
      volumes:
        - name: incidents
          hostPath: { path: /var/lib/prof-guard, type: DirectoryOrCreate }
