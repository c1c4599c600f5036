# LAZYGNN_TOKEN=... LAZYGNN_DATA=/path/to/data docker compose -f docker/compose.yaml up
name: lazygnn
services:
  daemon:
    image: lazygnn
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      LAZYGNN_TOKEN: ${LAZYGNN_TOKEN:?set LAZYGNN_TOKEN to a long random text}
    ports:
      - 127.0.0.1:7420:7420
    volumes:
      - state:/state
      - ${LAZYGNN_DATA:?set LAZYGNN_DATA to the folder that holds the data sets}:/data:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # Time for the running jobs to write a checkpoint.
    stop_grace_period: 2m
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
volumes:
  state:
