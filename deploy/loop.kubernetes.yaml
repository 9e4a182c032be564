# The whole loop. The volume must honour file locks across nodes, as NFS 4 and CephFS do.
# kubectl create secret generic poise --from-literal=api-key=...
# kubectl apply -f deploy/loop.kubernetes.yaml
# Then put your table of past decisions on the volume, as past.csv. Replicas restart until the
# first job has written a candidate.
#
# By default, fsGroup is not applied to a ReadWriteMany volume, so an init container hands the volume
# to the images' user. Where pods may not run as root, delete both init containers. There, and where
# NFS squashes root, let user 10001 write to the volume yourself.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: poise-loop
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 5Gi }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poise
spec:
  replicas: 2
  selector:
    matchLabels: { app: poise }
  template:
    metadata:
      labels: { app: poise }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 50
      securityContext: { fsGroup: 10001 }
      initContainers:
        - name: own-the-volume
          image: poise # your registry's copy
          command: [sh, -c, "chown 10001 /loop || echo 'let user 10001 write to the volume'"]
          resources:
            requests: { cpu: 10m, memory: 16Mi }
            limits: { memory: 64Mi }
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL], add: [CHOWN] }
          volumeMounts:
            - { name: loop, mountPath: /loop }
      containers:
        - name: poise
          image: poise # your registry's copy
          env:
            - { name: POISE_POLICY, value: /loop/live/policy.onnx }
            - { name: POISE_DECISION_LOG, value: /loop/decisions }
            - { name: POISE_EXPLORE, value: "0.1" }
            - name: POISE_API_KEY
              valueFrom:
                secretKeyRef: { name: poise, key: api-key }
          ports:
            - { name: http, containerPort: 8000 }
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { cpu: "1", memory: 640Mi }
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /health, port: http }
            initialDelaySeconds: 5
          lifecycle:
            preStop: # requests keep coming until every proxy has heard that the pod is leaving
              exec: { command: [sleep, "5"] }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: loop, mountPath: /loop }
      volumes:
        - name: loop
          persistentVolumeClaim: { claimName: poise-loop }
---
apiVersion: v1
kind: Service
metadata:
  name: poise
spec:
  selector: { app: poise }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: poise-improve
spec:
  schedule: "*/10 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          automountServiceAccountToken: false
          restartPolicy: Never
          securityContext: { fsGroup: 10001 }
          initContainers:
            - name: own-the-volume
              image: poise # your registry's copy
              command: [sh, -c, "chown 10001 /loop || echo 'let user 10001 write to the volume'"]
              resources:
                requests: { cpu: 10m, memory: 16Mi }
                limits: { memory: 64Mi }
              securityContext:
                runAsUser: 0
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL], add: [CHOWN] }
              volumeMounts:
                - { name: loop, mountPath: /loop }
          containers:
            - name: improve
              image: poise-train # your registry's copy
              workingDir: /loop
              command: [poise, improve, live/policy.onnx, decisions, --data, past.csv]
              # How long after an episode's end its rewards may still come.
              args: [--reward-window, 7d]
              resources:
                requests: { cpu: "1", memory: 1Gi }
                limits: { memory: 3Gi }
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: loop, mountPath: /loop }
                - { name: scratch, mountPath: /tmp }
          volumes:
            - name: loop
              persistentVolumeClaim: { claimName: poise-loop }
            - { name: scratch, emptyDir: {} }
