# Sums the lines in gcovr's table of files, for each folder.

function show(name, covered, total) {
    printf "%-16s %6d of %6d lines  %5.1f%%\n", name, covered, total, total ? 100 * covered / total : 0
}

NR > 1 {
    folder = $1
    sub(/\/[^\/]*$/, "", folder)
    if (!(folder in lines))
        folders[++count] = folder
    lines[folder] += $2
    reached[folder] += $3
    all_lines += $2
    all_reached += $3
}

END {
    for (i = 1; i <= count; i++)
        show(folders[i], reached[folders[i]], lines[folders[i]])
    show("all", all_reached, all_lines)
}
