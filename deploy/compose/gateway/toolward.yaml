# yaml-language-server: $schema=../../../schemas/toolward.schema.json
# Both gateways of docker-compose.yml read this file. The variables come from .env.
version: 1

listen: 0.0.0.0:8090
public_url: http://localhost:8090
allowed_hosts: [balancer, gateway-1, gateway-2]   # the names that other containers use
state_dir: /var/lib/toolward
# Docker picks the network's addresses from these. Only its containers can reach `listen`.
trusted_proxies: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]

admin:
  listen: 0.0.0.0:8091

auth:
  keys:
    - { subject: admin, key: "${ADMIN_KEY}", groups: [admin] }
    - { subject: client, key: "${CLIENT_KEY}" }

store:
  redis: redis://:${REDIS_PASSWORD}@redis:6379
  secret: ${TOOLWARD_SECRET}

audit:
  keep: 90d

upstreams:
  kb:
    url: http://kb:8092/mcp
    prefix: ""
    identity: jwt
