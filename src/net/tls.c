#include "net/tls.h"

#include "base/alloc.h"
#include "config/files.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { PEM_MAX = 16 * 1024 * 1024 };

struct tls_profile {
    atomic_int references;
    struct digest contents;     /* of its files, and of the system's */
    struct tls_profile *system; /* NULL in the system's own */
    SSL_CTX *identity;          /* only holds the certificate, its chain and its key; optional */
    pthread_mutex_t lock;       /* for the system's authorities, which are read on first use */
    X509_STORE *authorities;    /* NULL: the system's */
};

struct tls_profiles {
    bool needs_system;
    size_t count;
    struct profile_use {
        struct tls_files files; /* the config's */
        struct tls_profile *profile;
    } items[]; /* the system's first */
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

/* OpenSSL decodes a certificate's extensions on first use. Done before threads share it, that takes
 * none of the atomics that ThreadSanitizer cannot see inside the library. */
static void decode_now(X509 *certificate)
{
    if (certificate)
        X509_check_purpose(certificate, -1, 0);
}

static void decode_store(X509_STORE *store)
{
    STACK_OF(X509_OBJECT) *objects = X509_STORE_get0_objects(store);
    for (int i = 0; i < sk_X509_OBJECT_num(objects); i++)
        decode_now(X509_OBJECT_get0_X509(sk_X509_OBJECT_value(objects, i)));
    ERR_clear_error();
}

static SSL_CTX *decode_identity(SSL_CTX *context)
{
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(context, &chain);
    decode_now(SSL_CTX_get0_certificate(context));
    for (int i = 0; i < sk_X509_num(chain); i++)
        decode_now(sk_X509_value(chain, i));
    ERR_clear_error();
    return context;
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
        return decode_identity(context);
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

struct tls_profile *tls_profile_retain(struct tls_profile *profile)
{
    atomic_fetch_add(&profile->references, 1);
    return profile;
}

void tls_profile_release(struct tls_profile *profile)
{
    while (profile && atomic_fetch_sub(&profile->references, 1) == 1) {
        struct tls_profile *system = profile->system;
        X509_STORE_free(profile->authorities);
        SSL_CTX_free(profile->identity);
        pthread_mutex_destroy(&profile->lock);
        free(profile);
        profile = system;
    }
}

static bool load_files(struct tls_profile *profile, const struct tls_files *files,
                       struct buffer *errors)
{
    if (files->ca) {
        profile->authorities = new_store();
        if (!X509_STORE_load_file(profile->authorities, files->ca)) {
            report(errors, "tls.ca", files->ca, "It must hold PEM certificates.");
            return false;
        }
        decode_store(profile->authorities);
    }
    if (files->cert)
        profile->identity = load_identity(TLS_client_method(), files, errors);
    return !files->cert || profile->identity;
}

/* A file that cannot be read is reported when it is loaded. */
static void add_file(struct digester *digester, const char *path)
{
    struct buffer text = {0};
    if (path)
        file_read(path, PEM_MAX, &text);
    digester_add(digester, bytes_of(path));
    digester_add(digester, buffer_bytes(&text));
    buffer_free(&text);
}

static const char *variable_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value ? value : fallback;
}

static struct digest digest_of(const struct tls_files *files, const struct tls_profile *system)
{
    struct digester *digester = digester_new();
    if (system) {
        digester_add(digester, digest_bytes(&system->contents));
        add_file(digester, files->ca);
        add_file(digester, files->cert);
        add_file(digester, files->key);
    } else {
        struct stat folder = {0};
        stat(variable_or(X509_get_default_cert_dir_env(), X509_get_default_cert_dir()), &folder);
        digester_add(digester,
                     (struct bytes){(const char *)&folder.st_mtim, sizeof folder.st_mtim});
        add_file(digester,
                 variable_or(X509_get_default_cert_file_env(), X509_get_default_cert_file()));
    }
    return digester_finish(digester);
}

/* The digest is taken first, so a file that changes in between is read again by the next reload. */
static bool add_profile(struct tls_profiles *profiles, const struct tls_files *files,
                        const struct tls_profiles *earlier, struct buffer *errors)
{
    struct tls_profile *system = profiles->count > 0 ? tls_profiles_system(profiles) : NULL;
    struct digest contents = digest_of(files, system);
    struct profile_use *use = &profiles->items[profiles->count++];
    use->files = *files;
    for (size_t i = 0; earlier && i < earlier->count; i++) {
        if (digest_equal(&contents, &earlier->items[i].profile->contents)) {
            use->profile = tls_profile_retain(earlier->items[i].profile);
            return true;
        }
    }
    use->profile = tls_profile_retain(alloc_zeroed(1, sizeof *use->profile));
    use->profile->contents = contents;
    use->profile->system = system ? tls_profile_retain(system) : NULL;
    pthread_mutex_init(&use->profile->lock, NULL);
    return load_files(use->profile, files, errors);
}

static bool same_path(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

/* The count when there is none. */
static size_t place_of(const struct tls_profiles *profiles, const struct tls_files *wanted)
{
    size_t index = 0;
    for (; index < profiles->count; index++) {
        const struct tls_files *files = &profiles->items[index].files;
        if (same_path(files->ca, wanted->ca) && same_path(files->cert, wanted->cert) &&
            same_path(files->key, wanted->key))
            break;
    }
    return index;
}

static bool needs_system(const struct upstream *upstream)
{
    return upstream &&
           ((!upstream->tls.ca && bytes_starts_with(bytes_of(upstream->origin), "https:")) ||
            bytes_starts_with_caseless(bytes_of(upstream->proxy), "https:"));
}

struct tls_profiles *tls_profiles_new(const struct config *config,
                                      const struct tls_profiles *earlier, struct buffer *errors)
{
    size_t upstream_count = config ? config->upstream_count : 0;
    struct tls_profiles *profiles =
        alloc_zeroed(1, sizeof *profiles + (upstream_count + 1) * sizeof *profiles->items);
    profiles->needs_system =
        config && (needs_system(config->notify.upstream) || needs_system(config->otlp.upstream));
    bool loaded = add_profile(profiles, &(struct tls_files){0}, earlier, errors);
    for (size_t i = 0; i < upstream_count; i++) {
        struct upstream *upstream = &config->upstreams[i];
        profiles->needs_system |= needs_system(upstream);
        size_t place = place_of(profiles, &upstream->tls);
        if (place == profiles->count)
            loaded &= add_profile(profiles, &upstream->tls, earlier, errors);
        upstream->tls_profile = profiles->items[place].profile;
    }
    if (loaded)
        return profiles;
    tls_profiles_free(profiles);
    return NULL;
}

void tls_profiles_free(struct tls_profiles *profiles)
{
    for (size_t i = 0; profiles && i < profiles->count; i++)
        tls_profile_release(profiles->items[i].profile);
    free(profiles);
}

struct tls_profile *tls_profiles_system(const struct tls_profiles *profiles)
{
    return profiles->items[0].profile;
}

bool tls_profiles_include(const struct tls_profiles *profiles, const struct tls_profile *profile)
{
    for (size_t i = 0; i < profiles->count; i++)
        if (profiles->items[i].profile == profile)
            return true;
    return false;
}

static X509_STORE *system_authorities(struct tls_profile *system)
{
    pthread_mutex_lock(&system->lock);
    if (!system->authorities) {
        system->authorities = new_store();
        X509_STORE_set_default_paths(system->authorities);
        decode_store(system->authorities);
    }
    pthread_mutex_unlock(&system->lock);
    return system->authorities;
}

void tls_profiles_preload(const struct tls_profiles *profiles)
{
    if (profiles->needs_system)
        system_authorities(tls_profiles_system(profiles));
}

bool tls_profile_apply(struct tls_profile *profile, bool to_proxy, SSL_CTX *context)
{
    struct tls_profile *system = profile->system ? profile->system : profile;
    const struct tls_profile *chosen = to_proxy ? system : profile;
    /* Not the context's main store, which libcurl goes on to change or replace. */
    X509_STORE *store =
        chosen != system && chosen->authorities ? chosen->authorities : system_authorities(system);
    if (!SSL_CTX_set1_verify_cert_store(context, store))
        return false;
    if (!chosen->identity)
        return true;
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(chosen->identity, &chain);
    return SSL_CTX_use_cert_and_key(context, SSL_CTX_get0_certificate(chosen->identity),
                                    SSL_CTX_get0_privatekey(chosen->identity), chain, 1) == 1;
}
