# The volume's folder holds cartpole.onnx, which answers at /v2/models/cartpole/infer.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: cartpole
spec:
  predictor:
    terminationGracePeriodSeconds: 50
    containers:
      - name: kserve-container
        image: poise # your registry's copy
        env:
          - { name: STORAGE_URI, value: "pvc://policies/cartpole" }
          - { name: POISE_POLICY, value: /mnt/models/cartpole.onnx }
          - { name: PROTOCOL, value: v2 }
        ports:
          - { containerPort: 8000, protocol: TCP }
        readinessProbe:
          httpGet: { path: /v2/health/ready, port: 8000 }
        lifecycle:
          preStop: # requests keep coming until every proxy has heard that the pod is leaving
            exec: { command: [sleep, "5"] }
        resources:
          requests: { cpu: "1", memory: 256Mi }
          limits: { cpu: "1", memory: 640Mi }
