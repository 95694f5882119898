# OpenAI, then the same model on Azure OpenAI, through the older URLs that name a deployment and
# an api-version. They have no Responses API, so such requests are translated to chat completions.
upstreams:
  openai:
    key: ${OPENAI_API_KEY}
  azure:
    url: https://${AZURE_OPENAI_RESOURCE}.openai.azure.com/openai?api-version=2024-10-21
    api: openai-chat
    key: ${AZURE_OPENAI_API_KEY}
    key_header: api-key

routes:
  - path: /v1
    name: embeddings
    models: ["text-embedding-*"]
    to:
      - openai
      - upstream: azure
        path: /deployments/{model}/embeddings

  - path: /v1
    name: chat
    to:
      - openai
      # {model} is the client's, unless the target has a `model`.
      - upstream: azure
        path: /deployments/{model}/chat/completions
