# shellcheck shell=bash
# Completion of breakwater(1) for bash.

_breakwater() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local i command='' choices
    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        check | status | why | escalations | reload | drill) : "${command:=${COMP_WORDS[i]}}" ;;
        esac
    done
    case $command in
    '') choices='check status why escalations reload drill --config --help --version' ;;
    check) choices='--config --live' ;;
    drill) choices='--config --admin --json --model --api' ;;
    escalations) choices='resolve --config --admin --json' ;;
    *) choices='--config --admin --json' ;;
    esac
    if [[ $previous == -c || $previous == --config ]]; then
        compopt -o default 2>/dev/null
        choices=
    elif [[ $previous == --api ]]; then
        choices='openai responses anthropic gemini'
    elif [[ $previous == --admin || $previous == --model || $previous == resolve ]]; then
        choices=
    elif ((COMP_CWORD > 2)) && [[ ${COMP_WORDS[COMP_CWORD - 2]} == resolve ]]; then
        choices='executed not_executed dismissed'
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

complete -F _breakwater breakwater
