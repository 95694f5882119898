#include "state/database.h"

#include "base/alloc.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_STATEMENTS = 64,
    LOCK_PATIENCE_MS = 200,
    /* In the header of every SQLite file. */
    HEADER_SIZE = 100,
    VERSION_OFFSET = 60,
    APPLICATION_OFFSET = 68,
};

const char DISK_IS_FULL[] = "its disk is full";
static const char LOCKED[] = "its file is locked by another process";
static const char DAMAGED[] = "its file is damaged";
static const char FOREIGN[] = "its file is not a Breakwater store";
static const char NEWER[] = "its file is from a newer version of Breakwater";
static const char UNWRITABLE[] = "its file or folder cannot be written";

static const char SETTINGS[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                               "PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -8192;"
                               "PRAGMA journal_size_limit = 33554432; PRAGMA temp_store = MEMORY;"
                               "PRAGMA secure_delete = FAST";

struct rows {
    struct database *db;
    const char *sql;
    sqlite3_stmt *statement;
    int column;
};

struct database {
    const char *path;
    const struct database_format *format;
    /* Holds the flock, through failures too. Closing it would drop SQLite's own locks on the file,
     * so the connection always goes first. */
    int fd;
    sqlite3 *connection;
    const char *problem;
    int64_t page_size;
    int64_t changes_before; /* the transaction */
    struct rows statements[MAX_STATEMENTS];
};

static const char *system_problem(int error)
{
    switch (error) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return DISK_IS_FULL;
    case EWOULDBLOCK:
        return LOCKED;
    case EMFILE:
    case ENFILE:
        return "the process is out of file descriptors";
    case EISDIR:
        return "its path names a folder, not a file";
    case EIO:
        return "its disk reports errors";
    default:
        return UNWRITABLE;
    }
}

static const char *sqlite_problem(int code, int error)
{
    switch (code) {
    case SQLITE_FULL:
        return DISK_IS_FULL;
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
    case SQLITE_PROTOCOL:
        return LOCKED;
    case SQLITE_NOMEM:
        return "the system is out of memory";
    case SQLITE_READONLY:
    case SQLITE_PERM:
        return UNWRITABLE;
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        return system_problem(error ? error : EIO);
    default:
        return DAMAGED;
    }
}

/* Takes the result of a call that began with errno at 0: SQLite does not keep that of a commit. */
static void check(struct database *db, int code)
{
    if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE && !db->problem)
        db->problem = sqlite_problem(code, errno);
}

static void execute(struct database *db, const char *sql)
{
    errno = 0;
    if (!db->problem)
        check(db, sqlite3_exec(db->connection, sql, NULL, NULL, NULL));
}

static void disconnect(struct database *db)
{
    for (size_t i = 0; i < MAX_STATEMENTS; i++) {
        sqlite3_finalize(db->statements[i].statement);
        db->statements[i].statement = NULL;
    }
    sqlite3_close(db->connection);
    db->connection = NULL;
}

static void let_go(struct database *db)
{
    disconnect(db);
    if (db->fd >= 0)
        close(db->fd);
    db->fd = -1;
}

struct database *database_new(const char *path, const struct database_format *format)
{
    struct database *db = alloc_zeroed(1, sizeof *db);
    *db = (struct database){.path = path, .format = format, .fd = -1};
    return db;
}

void database_free(struct database *db)
{
    let_go(db);
    free(db);
}

bool database_exists(const struct database *db)
{
    return db->fd >= 0 || (db->path && access(db->path, F_OK) == 0);
}

bool database_is_open(const struct database *db)
{
    return db->connection != NULL;
}

const char *database_foresee_problem(const struct database *db)
{
    if (!db->path)
        return "it has no place: set store.path, or STATE_DIRECTORY";
    char *copy = bytes_copy(bytes_of(db->path));
    char *folder = dirname(copy);
    while (access(folder, F_OK) != 0 && errno == ENOENT && strlen(folder) > 1)
        folder = dirname(folder);
    struct stat found;
    bool usable =
        stat(folder, &found) == 0 && S_ISDIR(found.st_mode) && access(folder, W_OK | X_OK) == 0;
    free(copy);
    return usable ? NULL : UNWRITABLE;
}

/* Whatever fails here shows when the file is opened. */
static void make_folders(const char *path)
{
    char *copy = bytes_copy(bytes_of(path));
    for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(copy, S_IRWXU);
        *slash = '/';
    }
    free(copy);
}

static const char *take_file(struct database *db)
{
    if (!db->path)
        return database_foresee_problem(db);
    make_folders(db->path);
    db->fd = open(db->path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (db->fd >= 0 && flock(db->fd, LOCK_EX | LOCK_NB) == 0)
        return NULL;
    const char *problem = system_problem(errno);
    let_go(db);
    return problem;
}

static bool has_moved(const struct database *db)
{
    struct stat held;
    struct stat named;
    return fstat(db->fd, &held) != 0 || stat(db->path, &named) != 0 ||
           held.st_ino != named.st_ino || held.st_dev != named.st_dev;
}

static int64_t big_endian(const unsigned char *at)
{
    return (int64_t)at[0] << 24 | at[1] << 16 | at[2] << 8 | at[3];
}

/* Read by hand, because SQLite may write to a file that it merely opens. */
static const char *header_problem(const struct database *db)
{
    static const char magic[] = "SQLite format 3";
    struct stat file;
    if (fstat(db->fd, &file) != 0 || !S_ISREG(file.st_mode))
        return FOREIGN;
    if (file.st_size == 0)
        return NULL;
    unsigned char header[HEADER_SIZE];
    if (pread(db->fd, header, sizeof header, 0) != HEADER_SIZE ||
        memcmp(header, magic, sizeof magic) != 0)
        return "its file is damaged, or is not a Breakwater store";
    if (big_endian(header + APPLICATION_OFFSET) != db->format->application_id)
        return FOREIGN;
    return big_endian(header + VERSION_OFFSET) > db->format->version ? NEWER : NULL;
}

void database_touch(struct database *db)
{
    char *sql =
        alloc_checked(sqlite3_mprintf("PRAGMA application_id = %d; PRAGMA user_version = %d",
                                      db->format->application_id, db->format->version));
    execute(db, sql);
    sqlite3_free(sql);
}

static void connect_to_file(struct database *db)
{
    /* The files that SQLite adds take this one's mode. */
    fchmod(db->fd, S_IRUSR | S_IWUSR);
    errno = 0;
    check(db, sqlite3_open_v2(db->path, &db->connection,
                              SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
    if (db->problem)
        return;
    sqlite3_busy_timeout(db->connection, LOCK_PATIENCE_MS);
    /* A newer version may so far be only in the log, which must then stay as it is. */
    sqlite3_db_config(db->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    int64_t version = database_number(db, "PRAGMA user_version", NULL);
    if (version > db->format->version)
        db->problem = NEWER;
    if (db->problem)
        return;
    sqlite3_db_config(db->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    /* Before the log is turned on, so that the file's own header names the format. */
    if (version == 0) {
        execute(db, "BEGIN IMMEDIATE");
        database_touch(db);
        execute(db, db->format->schema);
        execute(db, "COMMIT");
    }
    execute(db, SETTINGS);
    db->page_size = database_number(db, "PRAGMA page_size", NULL);
}

bool database_begin(struct database *db)
{
    db->problem = NULL;
    if (db->fd >= 0 && has_moved(db))
        let_go(db);
    bool opening = !db->connection;
    if (db->fd < 0)
        db->problem = take_file(db);
    if (opening && !db->problem) {
        db->problem = header_problem(db);
        if (!db->problem)
            connect_to_file(db);
        if (db->problem)
            disconnect(db);
    }
    database_run(db, "BEGIN IMMEDIATE", NULL);
    db->changes_before = db->problem ? 0 : sqlite3_total_changes64(db->connection);
    return opening;
}

const char *database_problem(const struct database *db)
{
    return db->problem;
}

const char *database_commit(struct database *db)
{
    database_run(db, "COMMIT", NULL);
    /* Closing rolls back, and forgets cached pages, so that a repaired file is seen as it is. */
    bool only_waited =
        db->problem == LOCKED && db->connection && sqlite3_get_autocommit(db->connection);
    if (db->problem && !only_waited)
        disconnect(db);
    if (db->problem == NEWER || db->problem == FOREIGN)
        let_go(db);
    return db->problem;
}

bool database_has_written(const struct database *db)
{
    return !db->problem && sqlite3_total_changes64(db->connection) != db->changes_before;
}

int64_t database_size(struct database *db)
{
    int64_t pages = database_number(db, "PRAGMA page_count", NULL);
    return (pages - database_number(db, "PRAGMA freelist_count", NULL)) * db->page_size;
}

static int bind_value(sqlite3_stmt *statement, int place, const struct sql_value *value)
{
    const char *data = value->bytes.data ? value->bytes.data : "";
    if (value->kind == SQL_NUMBER)
        return sqlite3_bind_int64(statement, place, value->number);
    if (value->kind == SQL_TEXT)
        return sqlite3_bind_text(statement, place, data, (int)value->bytes.len, SQLITE_STATIC);
    return sqlite3_bind_blob(statement, place, data, (int)value->bytes.len, SQLITE_STATIC);
}

struct rows *database_query(struct database *db, const char *sql, const struct sql_value *values)
{
    struct rows *rows = db->statements;
    while (rows->sql && rows->sql != sql) {
        rows++;
        assert(rows < db->statements + MAX_STATEMENTS);
    }
    rows->db = db;
    rows->sql = sql;
    errno = 0;
    if (!db->problem && !rows->statement)
        check(db, sqlite3_prepare_v2(db->connection, sql, -1, &rows->statement, NULL));
    for (int i = 0; !db->problem && values && values[i].kind != SQL_END; i++)
        check(db, bind_value(rows->statement, i + 1, &values[i]));
    return rows;
}

bool rows_next(struct rows *rows)
{
    errno = 0;
    rows->column = 0;
    int code = rows->db->problem ? SQLITE_DONE : sqlite3_step(rows->statement);
    check(rows->db, code);
    if (code != SQLITE_ROW)
        sqlite3_reset(rows->statement);
    return code == SQLITE_ROW;
}

int64_t rows_number(struct rows *rows)
{
    return sqlite3_column_int64(rows->statement, rows->column++);
}

int64_t rows_within(struct rows *rows, int64_t least, int64_t most)
{
    int64_t number = rows_number(rows);
    if (number >= least && number <= most)
        return number;
    rows->db->problem = DAMAGED;
    return least;
}

struct bytes rows_bytes(struct rows *rows)
{
    const char *data = sqlite3_column_blob(rows->statement, rows->column);
    int len = sqlite3_column_bytes(rows->statement, rows->column++);
    return (struct bytes){data, data ? (size_t)len : 0};
}

int64_t database_number(struct database *db, const char *sql, const struct sql_value *values)
{
    int64_t number = 0;
    for (struct rows *rows = database_query(db, sql, values); rows_next(rows);)
        number = rows_number(rows);
    return number;
}

int64_t database_run(struct database *db, const char *sql, const struct sql_value *values)
{
    database_number(db, sql, values);
    return db->problem ? 0 : sqlite3_changes(db->connection);
}
