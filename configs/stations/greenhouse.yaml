# Three cameras that share a model of your own. docs/settings.md describes every key.
name: greenhouse 2
timezone: Europe/Amsterdam
store: /var/lib/pestwatch
max_store_mb: 4000
model: greenhouse.onnx
cameras:
  - name: north trap
    source: /srv/uploads/north # another program puts photos here
    watch: true
  - name: hive
    source: rtsp://admin:${CAMERA_PASSWORD}@192.168.1.20/stream1
    count: visits
    hours: 07:00-19:00
    max_fps: 15
    zones:
      - name: landing board
        points: [[0.2, 0.6], [0.8, 0.6], [0.8, 0.9], [0.2, 0.9]]
    lines:
      - name: entrance
        start: [0.8, 0.5]
        end: [0.2, 0.5]
  - name: leaves
    source: /dev/video0
    count: present
    max_fps: 2

# Action thresholds depend on the crop, the pest and the region, so these are only the form.
# thresholds:
#   - {class: whitefly, camera: north trap, per_day: NUMBER, window: 7d}
#   - {class: thrips, count: NUMBER, window: card}

# To open the dashboard from a phone (docs/dashboard.md), and to join a fleet (docs/fleet.md):
# dashboard:
#   host: 0.0.0.0
#   token: ${PESTWATCH_TOKEN}
# mqtt:
#   broker: mqtts://broker.example.org
#   username: greenhouse-2
#   password: ${MQTT_PASSWORD}
# webhook:
#   url: ${ALERT_URL}
