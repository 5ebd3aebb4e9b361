# A station on a Jetson. docs/jetson.md has the steps.
services:
  pestwatch:
    image: pestwatch
    build:
      context: .
      dockerfile: Dockerfile.jetson
      # JetPack 6's kernel lacks a firewall table that Docker 28 needs for its own networks.
      network: host
      args:
        JETPACK: ${JETPACK:-6}
    runtime: nvidia
    # With no root, CUDA needs the host's render group, whose number differs between machines.
    group_add:
      - ${RENDER_GID:?see docs/jetson.md}
    restart: unless-stopped
    # Without it the station would be process 1, which its own watchdog cannot end.
    init: true
    stop_grace_period: 60s
    # The dashboard then listens on the Jetson's own loopback, unless station.yaml opens it with a token.
    network_mode: host
    environment:
      # By name, which a mounted /etc/localtime would not give.
      TZ: ${TZ:?see docs/jetson.md}
    env_file:
      - path: station/secrets.env
        required: false
    volumes:
      - ./station:/etc/pestwatch:ro
      - /etc/nv_tegra_release:/etc/nv_tegra_release:ro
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
