{{- define "pelton.master" -}}
pelton://
{{- range $number := until (int .Values.schedulers.count) -}}
{{ if $number }},{{ end }}{{ $.Release.Name }}-scheduler-{{ $number }}.{{ $.Release.Name }}-scheduler.{{ $.Release.Namespace }}.svc:7077
{{- end -}}
{{- end -}}

{{- define "pelton.labels" -}}
app.kubernetes.io/name: pelton
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "pelton.pod" -}}
automountServiceAccountToken: false
# A service called "pelton" would otherwise set variables that begin with PELTON_.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- end -}}

{{- define "pelton.container" -}}
image: {{ required "Set image to one that was built from the Dockerfile" .Values.image | quote }}
env:
  - name: POD_IP
    valueFrom: { fieldRef: { fieldPath: status.podIP } }
securityContext:
  allowPrivilegeEscalation: false
  capabilities: { drop: [ALL] }
{{- end -}}

{{- define "pelton.keys" -}}
- name: keys
  secret: { secretName: {{ .Values.tlsSecret | quote }}, defaultMode: 0440 }
{{- end -}}
