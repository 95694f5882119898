# HTTPS towards clients, a private CA and a client certificate towards an upstream, and an egress
# proxy. File names start at this file's folder.
listen: 127.0.0.1:8443
tls: {cert: server.pem, key: server.key}

upstreams:
  internal:
    url: https://llm.internal.example.com/v1
    api: openai-chat
    tls: {ca: company-ca.pem, cert: client.pem, key: client.key}
    # Direct, whatever https_proxy says.
    proxy: none
  openai:
    key: ${OPENAI_API_KEY}
    proxy: http://proxy.example.com:3128

routes:
  - path: /v1
    to: [internal, {upstream: openai, model: gpt-5}]
