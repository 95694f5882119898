/* Finds at start-up what would otherwise fail the first handshake. */
#include "config/files.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/stat.h>

static BIO *open_pem(const struct input *input, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        input_refuse(input, "%s is not a regular file", input_shown(input).text);
        return NULL;
    }
    BIO *file = BIO_new_file(path, "r");
    if (!file)
        input_refuse(input, "cannot read %s: %s; relative names start at %s/",
                     input_shown(input).text, strerror(errno), input->loader->folder);
    return file;
}

/* Returns the first one, once all have been read. */
static X509 *read_certificates(const struct input *input, const char *path)
{
    BIO *file = open_pem(input, path);
    if (!file)
        return NULL;
    ERR_clear_error();
    X509 *first = PEM_read_bio_X509_AUX(file, NULL, NULL, "");
    for (X509 *next = NULL; first && (next = PEM_read_bio_X509_AUX(file, NULL, NULL, ""));)
        X509_free(next);
    BIO_free(file);
    if (first && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE)
        return first;
    X509_free(first);
    input_refuse(input, "%s holds no certificate in PEM form (BEGIN CERTIFICATE), or a damaged one",
                 input_shown(input).text);
    return NULL;
}

static EVP_PKEY *read_private_key(const struct input *input, const char *path)
{
    BIO *file = open_pem(input, path);
    if (!file)
        return NULL;
    /* The empty passphrase keeps OpenSSL from asking the terminal for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(file, NULL, NULL, "");
    BIO_free(file);
    if (!key)
        input_refuse(input,
                     "%s holds no private key in PEM form, or an encrypted one; "
                     "`openssl pkey` removes a passphrase",
                     input_shown(input).text);
    return key;
}

static bool is_first_check(struct loader *loader, const char *path, const char *partner)
{
    void **checked =
        names_slot(&loader->checked_pem, storage_printf(&loader->scratch, "%s\n%s", path, partner));
    bool first = !*checked;
    *checked = loader;
    return first;
}

static void check_pair(const struct input *cert_input, const struct input *key_input,
                       const struct tls_files *files)
{
    X509 *certificate = read_certificates(cert_input, files->cert);
    EVP_PKEY *key = read_private_key(key_input, files->key);
    if (certificate && key && X509_check_private_key(certificate, key) != 1)
        input_refuse(key_input, "%s is not the key of the first certificate in tls.cert",
                     input_shown(key_input).text);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

void tls_files_check(const struct section *section, const struct tls_files *files)
{
    struct input cert = section_input(section, "tls.cert");
    struct input key = section_input(section, "tls.key");
    if (!cert.node != !key.node)
        input_refuse(cert.node ? &cert : &key, "needs %s beside it; the two may name one file",
                     cert.node ? "tls.key" : "tls.cert");
    if (files->cert && files->key && is_first_check(section->loader, files->cert, files->key))
        check_pair(&cert, &key, files);
    if (files->ca && is_first_check(section->loader, files->ca, "")) {
        struct input ca = section_input(section, "tls.ca");
        X509_free(read_certificates(&ca, files->ca));
    }
    if (files->ca || files->cert)
        ERR_clear_error();
}
