{{- $workers := .Values.workers -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker
spec:
  replicas: {{ $workers.count }}
  # A new worker could find no GPU free while the old ones run, and cannot work with them.
  strategy: { type: Recreate }
  selector:
    matchLabels:
      {{- include "pelton.labels" . | nindent 6 }}
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        {{- include "pelton.labels" . | nindent 8 }}
        app.kubernetes.io/component: worker
    spec:
      {{- include "pelton.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ $workers.drainSeconds }}
      nodeSelector: {{ toJson $workers.nodeSelector }}
      tolerations: {{ toJson $workers.tolerations }}
      containers:
        - name: worker
          {{- include "pelton.container" . | nindent 10 }}
          args:
            - worker
            - --master={{ include "pelton.master" . }}
            - --listen=$(POD_IP):7078
            - --tls=/keys
            - --conf=scratch=/scratch
            {{- range $key, $value := $workers.settings }}
            - {{ printf "--conf=%s=%v" $key $value | quote }}
            {{- end }}
          envFrom:
            {{- range $workers.environmentSecrets }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
          ports:
            - { name: rows, containerPort: 7078 }
          readinessProbe:
            tcpSocket: { port: 7078 }
          livenessProbe:
            tcpSocket: { port: 7078 }
            initialDelaySeconds: 30
          resources:
            limits:
              cpu: {{ $workers.cpu | quote }}
              memory: {{ $workers.memory | quote }}
              {{- if $workers.gpus }}
              {{ $workers.gpuResource }}: {{ $workers.gpus }}
              {{- end }}
          volumeMounts:
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: scratch, mountPath: /scratch }
      volumes:
        {{- include "pelton.keys" . | nindent 8 }}
        - { name: scratch, emptyDir: {} }
