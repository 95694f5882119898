# An MCP server. Clients connect to http://127.0.0.1:8400/crm.
upstreams:
  crm:
    url: https://crm.example.com/mcp
    api: mcp
    # Read again when it changes, so another program can keep an OAuth token fresh in it.
    key_file: crm-token
    operations:
      - {tool: search_*, repeat: safe, stale: 10m}
      - tool: create_contact
        dedupe: [/email]
        verify:
          tool: search_contacts
          arguments: {email: "{body.email}"}
          found: /contacts/0
