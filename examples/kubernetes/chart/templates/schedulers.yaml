apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-scheduler
spec:
  # Workers join every scheduler, so each needs a name of its own.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "pelton.labels" . | nindent 4 }}
    app.kubernetes.io/component: scheduler
  ports:
    - { name: scheduler, port: 7077 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-scheduler
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "pelton.labels" . | nindent 6 }}
      app.kubernetes.io/component: scheduler
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-scheduler
spec:
  serviceName: {{ .Release.Name }}-scheduler
  replicas: {{ .Values.schedulers.count }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "pelton.labels" . | nindent 6 }}
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        {{- include "pelton.labels" . | nindent 8 }}
        app.kubernetes.io/component: scheduler
    spec:
      {{- include "pelton.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/component: scheduler }
      containers:
        - name: scheduler
          {{- include "pelton.container" . | nindent 10 }}
          args: [scheduler, "--listen=$(POD_IP):7077", --tls=/keys, --history=/history/jobs.jsonl]
          ports:
            - { name: scheduler, containerPort: 7077 }
          # The kubelet has no certificate to show, so the checks run in the container.
          {{- range list "readinessProbe" "livenessProbe" }}
          {{ . }}:
            exec:
              command: [sh, -c, 'pelton jobs --master "pelton://$POD_IP:7077" --tls /keys >/dev/null']
            timeoutSeconds: 15
            periodSeconds: 20
          {{- end }}
          resources: {{ toJson .Values.schedulers.resources }}
          volumeMounts:
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: history, mountPath: /history }
      volumes:
        {{- include "pelton.keys" . | nindent 8 }}
  volumeClaimTemplates:
    - metadata: { name: history }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: {{ .Values.schedulers.storage | quote }} }
