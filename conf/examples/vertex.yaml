# Anthropic, then the same Claude model on Google Vertex AI. An access token lasts an hour, and the
# file is read again when it changes, so run this every 30 minutes:
#   gcloud auth print-access-token >vertex-token.new && mv vertex-token.new vertex-token
upstreams:
  anthropic:
    key: ${ANTHROPIC_API_KEY}
  vertex:
    # For one region: https://REGION-aiplatform.googleapis.com, and locations/REGION.
    url: https://aiplatform.googleapis.com/v1/projects/${GOOGLE_CLOUD_PROJECT}/locations/global
    api: anthropic
    key_file: vertex-token
    key_header: Authorization
    drop_headers: [anthropic-version]

routes:
  - path: /v1
    to:
      - anthropic
      # Vertex wants the model in the path, and the API's version in the body. Where its name for a
      # model differs, as in claude-haiku-4-5@20251001, give the target a `model`.
      - upstream: vertex
        path: /publishers/anthropic/models/{model}:rawPredict
        stream_path: /publishers/anthropic/models/{model}:streamRawPredict
        set: {anthropic_version: vertex-2023-10-16}
        drop: [model]
