# kubectl create configmap poise-policy --from-file=runs/CartPole-v1/policy.onnx
# kubectl create secret generic poise --from-literal=api-key=...
# kubectl apply -f deploy/kubernetes.yaml
# A ConfigMap holds up to 1 MiB. Put a larger policy on a volume, or in the image.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poise
spec:
  selector:
    matchLabels: { app: poise }
  template:
    metadata:
      labels: { app: poise }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 50
      containers:
        - name: poise
          image: poise # your registry's copy
          env:
            - { name: POISE_POLICY, value: /policy/policy.onnx }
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
          volumeMounts: # not with subPath, which would never see a new policy
            - { name: policy, mountPath: /policy, readOnly: true }
      volumes:
        - name: policy
          configMap: { name: poise-policy }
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
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: poise
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: poise }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
