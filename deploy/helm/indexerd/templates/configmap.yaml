apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "indexerd.name" . }}
  labels: {{- include "indexerd.labels" . | nindent 4 }}
data:
  indexerd.yaml: {{ required "config is required: pass --set-file config=indexerd.yaml" .Values.config | quote }}
  {{- range $name, $text := .Values.files }}
  {{ $name | quote }}: {{ $text | quote }}
  {{- end }}
