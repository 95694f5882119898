# When the cloud is out of reach, a model of your own answers: first on vLLM, then on Ollama. Keep
# whichever you run. The answer carries Breakwater-Degraded: fallback.
upstreams:
  openai:
    key: ${OPENAI_API_KEY}
  vllm:
    url: http://127.0.0.1:8000/v1
    api: openai-chat
    # Only if the server was started with --api-key.
    key: ${VLLM_API_KEY:-}
  ollama:
    # The first call may have to load the model.
    timeouts: {first_token: 5m}

routes:
  - path: /v1
    to:
      - openai
      - upstream: vllm
        model: Qwen/Qwen3-8B
        max_input_tokens: 28000
      # Ollama may cut a prompt that is too long without saying so. Keep the limit below the
      # context length that it runs with (OLLAMA_CONTEXT_LENGTH), so that it is skipped instead.
      - upstream: ollama
        model: qwen3:8b
        max_input_tokens: 3000
        note: You are a small stand-in for a larger model. Say so when you are unsure.
