# OpenAI, then the same model on Azure OpenAI, through its v1 API. Azure takes the model for the
# name of a deployment: name yours after their models, or give the target a `model`.
upstreams:
  openai:
    key: ${OPENAI_API_KEY}
  azure:
    url: https://${AZURE_OPENAI_RESOURCE}.openai.azure.com/openai/v1
    api: openai
    key: ${AZURE_OPENAI_API_KEY}
    key_header: api-key

routes:
  - path: /v1
    to: [openai, azure]
