/* tls.h: certificates and trust, loaded once and shared by every thread. */
#pragma once
#include "config/config.h"

#include <openssl/ssl.h>

/* For the proxy's port. NULL, with the cause appended to errors, when the files will not do. */
SSL_CTX *tls_server_context(const struct tls_files *files, struct buffer *errors);

/* The distinct TLS settings of a config's upstreams, numbered from 0. Connections and sessions
 * made under one profile must never serve another. config may be NULL, and must outlive this. */
struct tls_profiles *tls_profiles_new(const struct config *config, struct buffer *errors);
void tls_profiles_free(struct tls_profiles *profiles);

enum { TLS_SYSTEM_PROFILE = 0 }; /* the system's authorities, and no certificate of ours */

size_t tls_profile_count(const struct tls_profiles *profiles);
size_t tls_profile_of(const struct tls_profiles *profiles, const struct upstream *upstream);

/* Reads the system's authorities, if an upstream will need them. That takes tens of milliseconds,
 * so call it off the loops; otherwise the first connection does it. */
void tls_profiles_preload(struct tls_profiles *profiles);

/* Makes a new connection's context trust, and present, what the profile says. */
bool tls_profile_apply(struct tls_profiles *profiles, size_t profile, SSL_CTX *context);
