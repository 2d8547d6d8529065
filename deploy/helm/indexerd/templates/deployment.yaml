{{- $scheme := include "indexerd.scheme" . | upper }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "indexerd.name" . }}
  labels: {{- include "indexerd.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # A replica is ready without holding a stream, so the new pod can come up before the old one goes.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "indexerd.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "indexerd.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ list .Values.config .Values.files | toJson | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "indexerd.serviceAccount" . | quote }}
      automountServiceAccountToken: {{ .Values.serviceAccount.mountToken }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- with .Values.sidecars }}
      initContainers:
        {{- range . }}
        {{- $security := .securityContext | default (include "indexerd.securityContext" $ | fromYaml) }}
        - {{ merge (dict "restartPolicy" "Always" "securityContext" $security) . | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: indexerd
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ required "database.secretName is required: name a Secret that holds the PostgreSQL URL" .Values.database.secretName | quote }}
                  key: {{ .Values.database.secretKey | quote }}
            - name: INDEXERD_ADMIN_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ include "indexerd.tokenSecret" . | quote }}
                  key: {{ .Values.adminToken.secretKey | quote }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: graphql, containerPort: 4000}
            - {name: http, containerPort: 8080}
            - {name: grpc, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 4
          lifecycle:
            # Lets the Services stop sending requests before the listeners close.
            preStop:
              sleep: {seconds: 3}
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "indexerd.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/indexerd, readOnly: true}
            {{- if .Values.tls.secretName }}
            - {name: tls, mountPath: /etc/indexerd-tls, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ include "indexerd.name" . }}}
        {{- with .Values.tls.secretName }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "indexerd.selector" . | nindent 14 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
