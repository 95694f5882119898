# Scrapes Breakwater and evaluates its rules. See docs/alerts.md.
global:
  scrape_interval: 15s # at most 1m
  evaluation_interval: 15s

rule_files:
  - rules.yml
  - alerts.yml

scrape_configs:
  # One job for each fleet: the rules add up the replicas of a job.
  - job_name: breakwater
    authorization:
      credentials_file: read-token # holds the value of admin.read_token
    static_configs:
      - targets: ["127.0.0.1:8401"] # each replica's admin port, never a load balancer
