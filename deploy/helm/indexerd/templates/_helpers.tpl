{{/* Short enough to leave room for a suffix within a Service's 63 characters. */}}
{{- define "indexerd.name" -}}
{{- ternary .Release.Name (printf "%s-indexerd" .Release.Name) (contains "indexerd" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "indexerd.selector" -}}
app.kubernetes.io/name: indexerd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "indexerd.labels" -}}
{{ include "indexerd.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "indexerd.tokenSecret" -}}
{{- .Values.adminToken.secretName | default (printf "%s-admin" (include "indexerd.name" .)) -}}
{{- end -}}

{{- define "indexerd.scheme" -}}
{{- if .Values.tls.secretName }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "indexerd.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (ternary (include "indexerd.name" .) "default" .Values.serviceAccount.create) -}}
{{- end -}}

{{- define "indexerd.securityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}
