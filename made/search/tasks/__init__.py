"""What a campaign searches for. Modules named `inside_*` run in the sandbox, and nothing that they say is trusted."""
