apiVersion: v1
kind: Service
metadata:
  name: {{ include "indexerd.name" . }}
  labels: {{- include "indexerd.labels" . | nindent 4 }}
spec:
  type: {{ .Values.graphql.serviceType }}
  selector: {{- include "indexerd.selector" . | nindent 4 }}
  ports:
    - {name: graphql, port: 4000, targetPort: graphql}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "indexerd.name" . }}-admin
  labels: {{- include "indexerd.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  # Status is wanted most while the database is down, when no pod is ready.
  publishNotReadyAddresses: true
  selector: {{- include "indexerd.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: grpc, port: 9090, targetPort: grpc}
