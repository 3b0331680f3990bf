# streamid with a broker, Prometheus and Grafana. The three passwords come from a file named .env beside this one.
name: streamid

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotates, where the default fills the disk

services:
  streamid:
    <<: *confined
    build: ../..
    image: streamid
    pull_policy: build
    depends_on: [mosquitto]
    environment:
      STREAMID_MQTT__URL: mqtt://mosquitto:1883
      STREAMID_MQTT__USERNAME: streamid
      STREAMID_MQTT__PASSWORD: ${DAEMON_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:10420:10420"]
    stop_grace_period: 30s
    volumes:
      - ./config:/etc/streamid:ro
      - state:/var/lib/streamid

  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2.0
    user: "1883:1883"
    environment:
      DAEMON_PASSWORD: ${DAEMON_PASSWORD:?set it in .env}
      PLANT_PASSWORD: ${PLANT_PASSWORD:?set it in .env}
    entrypoint:
      - sh
      - -ec
      - |
        umask 077
        mosquitto_passwd -c -b /mosquitto/secrets/passwords streamid "$$DAEMON_PASSWORD"
        mosquitto_passwd -b /mosquitto/secrets/passwords plant "$$PLANT_PASSWORD"
        exec mosquitto -c /mosquitto/config/mosquitto.conf
    ports: ["1883:1883"] # the only port that other machines can reach
    tmpfs: ["/mosquitto/secrets:uid=1883,gid=1883,mode=700"]
    volumes:
      - ../mosquitto:/mosquitto/config:ro
      - mosquitto:/mosquitto/data

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/streamid.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    tmpfs: [/tmp]
    volumes:
      - ../grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  mosquitto:
  prometheus:
  grafana:
