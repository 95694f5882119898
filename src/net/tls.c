#include "net/tls.h"

#include "base/alloc.h"

#include <openssl/err.h>
#include <pthread.h>
#include <stdlib.h>

struct profile {
    struct tls_files files;
    X509_STORE *authorities; /* NULL: the system's */
    SSL_CTX *identity;       /* only holds the certificate, its chain and its key; optional */
};

struct tls_profiles {
    struct profile *items;
    size_t count;
    bool needs_system;
    pthread_mutex_t lock;
    X509_STORE *system;
};

static void report(struct buffer *errors, const char *what, const char *path, const char *fix)
{
    unsigned long error = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    buffer_printf(errors, "cannot use %s as %s: %s. %s\n", path, what,
                  reason ? reason : "unknown format", fix);
    ERR_clear_error();
}

static SSL_CTX *load_identity(const SSL_METHOD *method, const struct tls_files *files,
                              struct buffer *errors)
{
    SSL_CTX *context = alloc_checked(SSL_CTX_new(method));
    /* With no pass phrase at all, OpenSSL would ask for one on the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (!SSL_CTX_use_certificate_chain_file(context, files->cert))
        report(errors, "tls.cert", files->cert, "It must be a PEM certificate, then its chain.");
    else if (!SSL_CTX_use_PrivateKey_file(context, files->key ? files->key : files->cert,
                                          SSL_FILETYPE_PEM) ||
             !SSL_CTX_check_private_key(context))
        report(errors, "tls.key", files->key ? files->key : files->cert,
               "It must be the certificate's own PEM key, with no pass phrase.");
    else
        return context;
    SSL_CTX_free(context);
    return NULL;
}

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *chosen_len,
                           const unsigned char *offered, unsigned offered_len, void *context)
{
    (void)tls;
    (void)context;
    static const unsigned char spoken[] = "\x08http/1.1\x08http/1.0";
    int result = SSL_select_next_proto((unsigned char **)chosen, chosen_len, spoken,
                                       sizeof spoken - 1, offered, offered_len);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

SSL_CTX *tls_server_context(const struct tls_files *files, struct buffer *errors)
{
    SSL_CTX *context = load_identity(TLS_server_method(), files, errors);
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
                                  SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF); /* tickets need no memory here */
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return context;
}

static X509_STORE *new_store(void)
{
    X509_STORE *store = alloc_checked(X509_STORE_new());
    /* As in curl, a listed intermediate or server certificate is trusted without its root. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    return store;
}

static bool load_profile(struct profile *profile, struct buffer *errors)
{
    if (profile->files.ca) {
        profile->authorities = new_store();
        if (!X509_STORE_load_file(profile->authorities, profile->files.ca)) {
            report(errors, "tls.ca", profile->files.ca, "It must hold PEM certificates.");
            return false;
        }
    }
    if (profile->files.cert)
        profile->identity = load_identity(TLS_client_method(), &profile->files, errors);
    return !profile->files.cert || profile->identity;
}

static bool same_path(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

size_t tls_profile_of(const struct tls_profiles *profiles, const struct upstream *upstream)
{
    size_t index = 0;
    for (; index < profiles->count; index++) {
        const struct tls_files *files = &profiles->items[index].files;
        if (same_path(files->ca, upstream->tls.ca) && same_path(files->cert, upstream->tls.cert) &&
            same_path(files->key, upstream->tls.key))
            break;
    }
    return index;
}

struct tls_profiles *tls_profiles_new(const struct config *config, struct buffer *errors)
{
    size_t upstream_count = config ? config->upstream_count : 0;
    struct tls_profiles *profiles = alloc_zeroed(1, sizeof *profiles);
    pthread_mutex_init(&profiles->lock, NULL);
    profiles->items = alloc_zeroed(upstream_count + 1, sizeof *profiles->items);
    profiles->count = 1;

    bool loaded = true;
    for (size_t i = 0; i < upstream_count; i++) {
        const struct upstream *upstream = &config->upstreams[i];
        if ((!upstream->tls.ca && bytes_starts_with(bytes_of(upstream->origin), "https:")) ||
            bytes_starts_with_caseless(bytes_of(upstream->proxy), "https:"))
            profiles->needs_system = true;
        if (tls_profile_of(profiles, upstream) == profiles->count) {
            struct profile *profile = &profiles->items[profiles->count++];
            profile->files = upstream->tls;
            loaded = load_profile(profile, errors) && loaded;
        }
    }
    if (loaded)
        return profiles;
    tls_profiles_free(profiles);
    return NULL;
}

void tls_profiles_free(struct tls_profiles *profiles)
{
    if (!profiles)
        return;
    for (size_t i = 0; i < profiles->count; i++) {
        X509_STORE_free(profiles->items[i].authorities);
        SSL_CTX_free(profiles->items[i].identity);
    }
    X509_STORE_free(profiles->system);
    pthread_mutex_destroy(&profiles->lock);
    free(profiles->items);
    free(profiles);
}

size_t tls_profile_count(const struct tls_profiles *profiles)
{
    return profiles->count;
}

static X509_STORE *system_authorities(struct tls_profiles *profiles)
{
    pthread_mutex_lock(&profiles->lock);
    if (!profiles->system) {
        profiles->system = new_store();
        X509_STORE_set_default_paths(profiles->system);
    }
    pthread_mutex_unlock(&profiles->lock);
    return profiles->system;
}

void tls_profiles_preload(struct tls_profiles *profiles)
{
    if (profiles->needs_system)
        system_authorities(profiles);
}

bool tls_profile_apply(struct tls_profiles *profiles, size_t profile, SSL_CTX *context)
{
    const struct profile *chosen = &profiles->items[profile];
    /* Not the context's main store, which libcurl goes on to change or replace. */
    X509_STORE *store = chosen->authorities ? chosen->authorities : system_authorities(profiles);
    if (!SSL_CTX_set1_verify_cert_store(context, store))
        return false;
    if (!chosen->identity)
        return true;
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(chosen->identity, &chain);
    return SSL_CTX_use_cert_and_key(context, SSL_CTX_get0_certificate(chosen->identity),
                                    SSL_CTX_get0_privatekey(chosen->identity), chain, 1) == 1;
}
