// @ts-check
// nginx as a plain reverse proxy, set up to cost as little as it can.
import { certificates } from '../e2e/support/index.mjs';

const TLS = {
  client: () => `
  ssl_protocols TLSv1.3;
  ssl_certificate ${certificates().server.cert};
  ssl_certificate_key ${certificates().server.key};`,
  upstream: () => `
  proxy_ssl_protocols TLSv1.3;
  proxy_ssl_verify on;
  proxy_ssl_name localhost;
  proxy_ssl_trusted_certificate ${certificates().ca};`,
};

/** @param {number} port @param {number} upstreamPort @param {keyof TLS} [tlsSide] */
export const nginxConfig = (port, upstreamPort, tlsSide) => `
daemon off;
master_process off;
pid nginx-${port}.pid;
error_log stderr warn;
events { worker_connections 11000; multi_accept on; }
http {
  access_log off;
  keepalive_requests 100000000;
  client_max_body_size 4m;
  client_body_buffer_size 4m;
  ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path temp;`).join(' ')}
  ${tlsSide ? TLS[tlsSide]() : ''}
  upstream mock {
    server 127.0.0.1:${upstreamPort};
    keepalive 1024;
    keepalive_requests 100000000;
  }
  server {
    listen 127.0.0.1:${port} backlog=4096 ${tlsSide === 'client' ? 'ssl' : ''};
    location / {
      proxy_pass ${tlsSide === 'upstream' ? 'https' : 'http'}://mock;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_buffering off;
      proxy_read_timeout 1h;
    }
  }
}`;
