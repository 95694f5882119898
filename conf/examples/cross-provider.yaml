# Each provider backs the others, for clients of the OpenAI and the Anthropic SDK alike. Requests,
# answers and streams are translated where the target speaks another API.
upstreams:
  openai:
    key: ${OPENAI_API_KEY}
  anthropic:
    key: ${ANTHROPIC_API_KEY}
  gemini:
    key: ${GEMINI_API_KEY}

routes:
  - path: /v1
    name: claude
    models: ["claude-*"]
    to:
      - anthropic
      - {upstream: openai, model: gpt-5}
      - {upstream: gemini, model: gemini-flash-latest}

  - path: /v1
    name: gpt
    to:
      - openai
      - upstream: anthropic
        model: claude-sonnet-5
        # Without this, a request that offers OpenAI's hosted search would skip the target.
        drop_tools: [web_search]
        note: You are standing in for another model, and cannot search the web.
      - {upstream: gemini, model: gemini-flash-latest}
