# The whole loop. Put your table of past decisions in a folder, as past.csv, and run:
#   LOOP=$PWD/my-folder OWNER=$(id -u) POISE_API_KEY=... docker compose -f deploy/loop.compose.yaml up
# The folder gains the policy's files in live/, and the log in decisions/.
x-common: &common
  user: ${OWNER:?is the id of the user who owns the folder}
  working_dir: /loop
  volumes:
    - ${LOOP:?is the folder with past.csv}:/loop
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

services:
  improve:
    <<: *common
    build: { context: .., target: train, args: [TORCH_INDEX] }
    command:
      - sh
      - -c
      # The reward window is how long after an episode's end its rewards may still come.
      - while true; do
        poise improve live/policy.onnx decisions --data past.csv
        --reward-window ${REWARD_WINDOW:-7d};
        sleep ${EVERY:-600}; done
    init: true
    volumes:
      - ${LOOP}:/loop
      - /tmp # for what does not fit in memory
    healthcheck: # the service needs a first candidate
      test: ls live/*.onnx
      interval: 5s
      start_period: 30m

  poise:
    <<: *common
    build: ..
    depends_on:
      improve: { condition: service_healthy }
    environment:
      POISE_POLICY: live/policy.onnx
      POISE_DECISION_LOG: decisions
      POISE_EXPLORE: "0.1"
      POISE_API_KEY: ${POISE_API_KEY:?guards the rewards that shape the next policy}
    ports:
      - 127.0.0.1:${PORT:-8000}:8000
