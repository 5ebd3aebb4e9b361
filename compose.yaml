# A station on a Jetson. docs/jetson.md has the steps.
services:
  pestwatch:
    image: pestwatch
    build:
      context: .
      dockerfile: Dockerfile.jetson
      args:
        JETPACK: ${JETPACK:-6}
    runtime: nvidia
    # With no root, CUDA needs the host's render group, whose number differs between machines.
    group_add:
      - ${RENDER_GID:?see docs/jetson.md}
    restart: unless-stopped
    init: true
    stop_grace_period: 60s
    # The dashboard then listens on the Jetson's own loopback, unless station.yaml opens it with a token.
    network_mode: host
    env_file:
      - path: station/secrets.env
        required: false
    volumes:
      - ./station:/etc/pestwatch:ro
      - /etc/localtime:/etc/localtime:ro
      - store:/var/lib/pestwatch
      - engines:/var/cache/pestwatch
      # For csi://
      # - /tmp/argus_socket:/tmp/argus_socket
    # For a USB camera
    # devices:
    #   - /dev/video0
    logging:
      options:
        max-size: 5m
        max-file: "2"

volumes:
  store:
  engines:
