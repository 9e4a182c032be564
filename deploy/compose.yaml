# docker compose -f deploy/compose.yaml up
services:
  poise:
    build: ..
    environment:
      POISE_POLICY: /policy/policy.onnx
    volumes: # the folder, as a mounted file would not follow a new policy
      - ../runs/CartPole-v1:/policy:ro
    ports:
      - 127.0.0.1:8000:8000
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
