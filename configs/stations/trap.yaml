# One camera over a sticky card. Start it with: pestwatch run --config trap.yaml
timezone: Europe/Madrid
store: counts
cameras:
  - name: trap 1
    source: 0 # the first USB camera
    count: trap
    interval: 20min
    hours: 06:00-21:00
