{{- define "streamid.name" -}}
{{ .Release.Name }}{{ if not (contains "streamid" .Release.Name) }}-streamid{{ end }}
{{- end }}

{{- define "streamid.selector" -}}
app.kubernetes.io/name: streamid
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "streamid.labels" -}}
{{ include "streamid.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Stops at a config that would leave a model with no daemon, or put a password where anyone can read it. */}}
{{- define "streamid.check" -}}
{{- $config := required "config is empty: pass --set-file config=streamid.toml" .Values.config | trimPrefix "\ufeff" | fromToml }}
{{- with $config.Error }}{{ fail (print "config: " .) }}{{ end }}
{{- if not $config.model }}{{ fail "config: there is no [model.NAME] table" }}{{ end }}
{{- if dig "mqtt" "password" "" $config }}
  {{- fail "config: mqtt.password would be stored in a ConfigMap. Put it in a Secret, and set daemon.loginSecret" }}
{{- end }}
{{- $groups := dict }}
{{- range $name, $model := $config.model }}
  {{- $_ := set $groups ($model.group | default "") $name }}
  {{- if and $model.group (not (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$" $model.group)) }}
    {{- fail (printf "config: model.%s.group: %q names a pod, so it may hold only a-z, 0-9 and -" $name $model.group) }}
  {{- end }}
{{- end }}
{{- if and (hasKey $groups "") (gt (len $groups) 1) }}
  {{- fail (printf "config: model.%s has no group while others do, so nothing would run it" (get $groups "")) }}
{{- end }}
{{- range $group, $_ := .Values.groups }}
  {{- if not (hasKey $groups $group) }}{{ fail (printf "groups.%s: no model has that group" $group) }}{{ end }}
{{- end }}
{{- end }}
