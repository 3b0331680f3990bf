{{- include "streamid.check" . }}
{{- $config := .Values.config | trimPrefix "\ufeff" | fromToml }}
{{- $image := printf "%s:%v" (required "image.repository is empty: set it to where you pushed the image" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) }}
{{- $modelsByGroup := dict }}
{{- range $name, $model := $config.model }}
  {{- $group := $model.group | default "" }}
  {{- $_ := set $modelsByGroup $group (set (get $modelsByGroup $group | default dict) $name $model) }}
{{- end }}

{{- range $group, $models := $modelsByGroup }}
{{- $name := print (include "streamid.name" $) "-" $group | trimSuffix "-" }}
{{- if gt (len $name) 52 }}{{ fail (printf "%s is over 52 characters: shorten the release or the group" $name) }}{{ end }}
{{- $daemon := mergeOverwrite (deepCopy $.Values.daemon) (get $.Values.groups $group | default dict) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "streamid.labels" $ | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # the page and the metrics matter most while the broker is lost
  selector: {{- include "streamid.selector" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $group | default "all" | quote }}
  ports:
    - {name: http, port: 10420, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "streamid.labels" $ | nindent 4 }}
spec:
  replicas: 1 # a second one would fight the first for its MQTT identity
  serviceName: {{ $name }}
  podManagementPolicy: Parallel # so that a corrected config replaces a pod that never got ready
  selector:
    matchLabels: {{- include "streamid.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $group | default "all" | quote }}
  template:
    metadata:
      labels: {{- include "streamid.selector" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $group | default "all" | quote }}
      annotations:
        # A change to another group's models does not restart this one.
        checksum/config: {{ printf "%v %v" (omit $config "model") $models | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set STREAMID_* variables
      securityContext:
        runAsNonRoot: true
        runAsUser: 10420
        runAsGroup: 10420
        fsGroup: 10420
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      {{- with $.Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector: {{ toJson $daemon.nodeSelector }}
      tolerations: {{ toJson $daemon.tolerations }}
      affinity: {{ toJson $daemon.affinity }}
      containers:
        - name: streamid
          image: {{ quote $image }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command:
            - sh
            - -c
            # A model can be moved in only while the daemon is stopped. A move that fails is logged, and its folder stays.
            - |
              for folder in "$STREAMID_STATE_DIR"/.incoming/*; do
                [ -d "$folder" ] && streamid move --from "$folder" -- "$2" "${folder##*/}" && rm -r "$folder"
              done
              exec streamid "$@"
            - sh
          args: [run, /etc/streamid/streamid.toml{{ with $group }}, --group, {{ quote . }}{{ end }}]
          env:
            - {name: STREAMID_STATE_DIR, value: /var/lib/streamid}
            - {name: STREAMID_HTTP__LISTEN, value: "0.0.0.0:10420"}
            {{- with $daemon.loginSecret }}
            - name: STREAMID_MQTT__USERNAME
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: username}
            - {name: STREAMID_MQTT__PASSWORD_FILE, value: /run/streamid/login/password}
            {{- end }}
            {{- if $daemon.caSecret }}
            - {name: STREAMID_MQTT__CA_FILE, value: /run/streamid/ca/ca.crt}
            {{- end }}
            {{- if $daemon.certificateSecret }}
            - {name: STREAMID_MQTT__CERT_FILE, value: /run/streamid/certificate/tls.crt}
            - {name: STREAMID_MQTT__KEY_FILE, value: /run/streamid/certificate/tls.key}
            {{- end }}
            {{- range $daemon.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 10420}
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{ toJson $daemon.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- $secrets := dict "login" $daemon.loginSecret "ca" $daemon.caSecret "certificate" $daemon.certificateSecret }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/streamid}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/streamid, readOnly: true}
            {{- range $use, $secret := $secrets }}{{ if $secret }}
            - {name: {{ $use }}, mountPath: /run/streamid/{{ $use }}, readOnly: true}
            {{- end }}{{ end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: {{ include "streamid.name" $ }}}}
        {{- range $use, $secret := $secrets }}{{ if $secret }}
        - {name: {{ $use }}, secret: {secretName: {{ quote $secret }}, defaultMode: 0440}}
        {{- end }}{{ end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $daemon.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $daemon.storage }}
{{- end }}
