# Anthropic, then the same Claude model on Amazon Bedrock, with a Bedrock API key. This URL speaks
# Anthropic's own API, streams included.
upstreams:
  anthropic:
    key: ${ANTHROPIC_API_KEY}
  bedrock:
    url: https://bedrock-runtime.${AWS_REGION:-us-east-1}.amazonaws.com/anthropic
    api: anthropic
    key: ${AWS_BEARER_TOKEN_BEDROCK}
    # Newer SDKs ask for a version that Bedrock has only for Claude 4.7 and later.
    headers: {anthropic-version: 2023-06-01}

routes:
  # Bedrock has its own name for each model, so each needs a route.
  - path: /v1
    name: sonnet
    models: [claude-sonnet-5]
    to: [anthropic, {upstream: bedrock, model: global.anthropic.claude-sonnet-5}]

  - path: /v1
    name: other
    to: [anthropic]
