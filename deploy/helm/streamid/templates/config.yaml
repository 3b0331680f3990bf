apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "streamid.name" . }}
  labels: {{- include "streamid.labels" . | nindent 4 }}
data:
  streamid.toml: {{ .Values.config | trimPrefix "\ufeff" | toJson }}
