/* Reads the command line and runs one command. */
#include "base/alloc.h"
#include "base/version.h"
#include "cli/commands.h"
#include "net/allocators.h"
#include "state/redis_allocators.h"

#include <getopt.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "Usage:\n"
    "  breakwater [-c FILE]              serve; with no file, every preset at /NAME\n"
    "  breakwater check [-c FILE]        validate a config, and show each route's policy\n"
    "  breakwater check --live -c FILE   also prove every target with one tiny request\n"
    "  breakwater status [--json]        breakers, holds and traffic of a running daemon\n"
    "  breakwater reload [--json]        have a running daemon read its config again\n"
    "  breakwater why REQUEST_ID         one call's attempts and waits, in plain words\n"
    "  breakwater drill ROUTE [--json]   fail each target in turn, for test calls only\n"
    "  breakwater escalations [--json]   what waits for a person\n"
    "  breakwater escalations resolve ID executed|not_executed|dismissed\n"
    "\n"
    "Options:\n"
    "  -c, --config FILE     the config; it also names a running daemon's admin address\n"
    "      --admin ADDRESS   a running daemon's admin address (default 127.0.0.1:8401)\n"
    "      --model MODEL     with drill: the model that its calls ask for\n"
    "      --api API         with drill: they speak openai, responses, anthropic or gemini\n"
    "  -h, --help            show this text\n"
    "      --version         show the version\n"
    "\n"
    "Exit status: 0 fine, 1 failed at run time, 2 bad usage or config.\n";

static const struct command {
    const char *name;
    int (*run)(const struct options *options);
    const char *flags;    /* the letters, in long_options, of those that it takes */
    const char *argument; /* what it needs after its name, or NULL */
} commands[] = {
    {"", command_serve, "c", NULL},
    {"check", command_check, "cl", NULL},
    {"status", command_status, "caj", NULL},
    {"reload", command_reload, "caj", NULL},
    {"why", command_why, "caj", "a request id, from the Breakwater-Request-Id header or the log"},
    {"drill", command_drill, "cajmp", "a route's name or path; `breakwater status` lists them"},
    {"escalations", command_escalations, "caj", NULL},
};

static const struct option long_options[] = {
    {"config", required_argument, NULL, 'c'},
    {"admin", required_argument, NULL, 'a'},
    {"json", no_argument, NULL, 'j'},
    {"live", no_argument, NULL, 'l'},
    {"model", required_argument, NULL, 'm'},
    {"api", required_argument, NULL, 'p'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static int bad_usage(void)
{
    fputs("Try 'breakwater --help'.\n", stderr);
    return EXIT_USAGE;
}

static int run_resolve(struct options *options, char **words, int word_count)
{
    if (word_count != 3 || strcmp(words[0], "resolve") != 0) {
        fputs("breakwater: escalations takes nothing more, or: resolve ID RESOLUTION\n", stderr);
        return bad_usage();
    }
    options->argument = words[1];
    options->resolution = words[2];
    return command_escalations(options);
}

static int run_command(struct options *options, const bool *given, char **words, int word_count)
{
    const char *name = word_count > 0 ? words[0] : "";
    const struct command *command = commands;
    while (command < commands + COUNT_OF(commands) && strcmp(command->name, name) != 0)
        command++;
    if (command == commands + COUNT_OF(commands)) {
        fprintf(stderr, "breakwater: unknown command '%s'%s\n", name,
                strchr(name, '.') ? "; a config file is given with -c" : "");
        return bad_usage();
    }
    for (const struct option *option = long_options; option->name; option++)
        if (given[option->val] && !strchr(command->flags, option->val)) {
            fprintf(stderr, "breakwater: --%s does not go with %s\n", option->name,
                    *name ? name : "serving");
            return bad_usage();
        }
    if (options->config_file && !options->config_file[0]) {
        fputs("breakwater: the name after -c is empty\n", stderr);
        return bad_usage();
    }
    if (command->run == command_escalations && word_count > 1)
        return run_resolve(options, words + 1, word_count - 1);
    int wanted = command->argument ? 2 : 1;
    if (word_count > wanted) {
        fprintf(stderr, "breakwater: unexpected '%s'%s\n", words[wanted],
                strchr(words[wanted], '.') ? "; a config file is given with -c" : "");
        return bad_usage();
    }
    if (command->argument && word_count < wanted) {
        fprintf(stderr, "breakwater: %s needs %s\n", name, command->argument);
        return bad_usage();
    }
    options->argument = command->argument ? words[1] : NULL;
    return command->run(options);
}

int main(int argc, char **argv)
{
    allocators_install();
    redis_allocators_install();
    struct options options = {0};
    bool given[128] = {0};
    for (int flag; (flag = getopt_long(argc, argv, "c:h", long_options, NULL)) != -1;) {
        if (flag == '?')
            return bad_usage();
        given[flag] = true;
        if (flag == 'c')
            options.config_file = optarg;
        if (flag == 'a')
            options.admin = optarg;
        if (flag == 'm')
            options.model = optarg;
        if (flag == 'p')
            options.api = optarg;
    }
    if (given['h'] || given['V']) {
        fputs(given['h'] ? usage : "breakwater " BREAKWATER_VERSION "\n", stdout);
        return EXIT_FINE;
    }
    options.json = given['j'];
    options.live = given['l'];
    return run_command(&options, given, argv + optind, argc - optind);
}
