{{- if not .Values.adminToken.secretName }}
{{- $name := include "indexerd.tokenSecret" . }}
{{- $key := .Values.adminToken.secretKey }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "indexerd.labels" . | nindent 4 }}
data:
  {{ $key }}: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" $key (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
