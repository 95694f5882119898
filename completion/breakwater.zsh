#compdef breakwater

local state line
local -a config=('(-c --config)'{-c,--config}'[the configuration]:file:_files')
local -a report=($config '--admin[the admin address of a running daemon]:address:' '--json[print JSON]')

_arguments $config \
    '(- *)'{-h,--help}'[show the commands and options]' \
    '(- *)--version[show the version]' \
    '1:command:((check\:"validate a configuration"
                 status\:"breakers, holds and traffic"
                 why\:"the attempts and waits of one call"
                 escalations\:"what waits for a person"
                 reload\:"apply a changed configuration"
                 drill\:"prove the chain of a route"))' \
    '*::argument:->command' && return

case $line[1] in
check) _arguments $config '--live[also send every target one tiny request]' ;;
status | reload) _arguments $report ;;
why) _arguments $report '1:request id:' ;;
escalations)
    _arguments $report '1:action:(resolve)' '2:escalation id:' \
        '3:resolution:(executed not_executed dismissed)'
    ;;
drill)
    _arguments $report '--model[the model that its calls ask for]:model:' \
        '--api[the API that they speak]:api:(openai responses anthropic gemini)' '1:route:'
    ;;
esac
