apiVersion: v1
kind: ServiceAccount
metadata:
  name: mastbot
automountServiceAccountToken: false # an MCP server that manages this cluster needs true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mastbot
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: mastbot}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mastbot}
    spec:
      serviceAccountName: mastbot
      enableServiceLinks: false
      terminationGracePeriodSeconds: 360 # longer than the longest tool timeout, 5m by default
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: mastbot}
      containers:
        - name: mastbot
          image: mastbot
          args: [serve, --config, /etc/mastbot/mastbot.yaml]
          envFrom: # among these is MASTBOT_KEY, which seals the store and signs the audit log
            - secretRef: {name: mastbot}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: mastbot, key: REDIS_PASSWORD}
            - name: REDIS_URL
              value: redis://:$(REDIS_PASSWORD)@redis:6379
            - name: MASTBOT_LISTEN
              value: ":8080"
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/mastbot, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: mastbot}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: mastbot
spec:
  selector: {app.kubernetes.io/name: mastbot}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mastbot
spec:
  minAvailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: mastbot}
