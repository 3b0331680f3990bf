{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "streamid.name" . }}
  labels: {{ merge (include "streamid.labels" . | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "streamid.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      # The alerts look for this job, and a pod's name outlasts its address.
      relabelings:
        - {action: replace, targetLabel: job, replacement: streamid}
        - action: replace
          targetLabel: instance
          sourceLabels: [__meta_kubernetes_namespace, __meta_kubernetes_pod_name]
          separator: /
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "streamid.name" . }}
  labels: {{ merge (include "streamid.labels" . | fromYaml) .Values.prometheusRule.labels | toJson }}
spec:
  groups:
    {{- (.Files.Get "alerts.yml" | fromYaml).groups
      | required "the chart's alerts.yml must link to deploy/prometheus/alerts.yml, or be a copy of it"
      | toYaml | nindent 4 }}
{{- end }}
