/* tls.h: certificates and trust, loaded with a config and shared by every thread. */
#pragma once
#include "config/config.h"

#include <openssl/ssl.h>

/* For the proxy's port. NULL, with the cause appended to errors, when the files will not do. */
SSL_CTX *tls_server_context(const struct tls_files *files, struct buffer *errors);

/* What a connection trusts and presents. Connections and sessions made under one profile must never
 * serve another. Counted by reference. */
struct tls_profile;

struct tls_profile *tls_profile_retain(struct tls_profile *profile);
void tls_profile_release(struct tls_profile *profile);

/* Makes a new connection's context follow the profile; or, to a proxy, the system's authorities. */
bool tls_profile_apply(struct tls_profile *profile, bool to_proxy, SSL_CTX *context);

/* Reads the files of a config's upstreams, and sets each one's tls_profile, which is valid while
 * the result lives. Where the files hold what they held for earlier, the profile is that one's, so
 * that its connections stay in use. config and earlier may be NULL. */
struct tls_profiles *tls_profiles_new(const struct config *config,
                                      const struct tls_profiles *earlier, struct buffer *errors);
void tls_profiles_free(struct tls_profiles *profiles);

/* The system's authorities, and no certificate of ours. */
struct tls_profile *tls_profiles_system(const struct tls_profiles *profiles);
bool tls_profiles_include(const struct tls_profiles *profiles, const struct tls_profile *profile);

/* Reads the system's authorities, if an upstream will need them. That takes tens of milliseconds,
 * so call it off the loops; otherwise the first connection does it. */
void tls_profiles_preload(const struct tls_profiles *profiles);
