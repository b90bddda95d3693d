# shellcheck shell=sh disable=SC2046
if have qconf && have qsub && { [ -n "$IS_CHOSEN" ] || ! have sbatch; }; then (
    export SGE_SINGLE_LINE=true
    section gridengine-complexes
    complexes=$(limited 30 qconf -sc 2>&1) || { printf '%s\nqconf failed\n' "$complexes" && exit; }
    printf '%s\n' "$complexes"
    # A large site has thousands of queue instances, so only what may be about GPUs or memory is asked for.
    names=$(printf '%s\n' "$complexes" | awk -v named="$GPU_RESOURCE" '
        !/^#/ && (tolower($1) ~ /gpu|cuda/ || $1 == named || $3 ~ /^(BOOL|C?STRING|RESTRING)$/ || $3 == "MEMORY" && $6 != "NO") &&
            $1 !~ /^(arch|calendar|display_win_gui|hostname|m_topology.*|qname|rerun|tmpdir)$/ { printf ",%s", $1 }')
    section gridengine-instances
    instances=$(limited 40 qstat -f -xml -s z -U "$(id -un)" -F "h_rt,mem_total$names" 2>&1)
    printf '%s\n' "$instances"
    # qstat says what is left of a consumable, and only its host or queue says how many there are.
    hosts=$(printf '%s\n' "$instances" | awk -F '[<>@"]' -v named="$GPU_RESOURCE" '
        $2 == "name" { host = $4 } $2 ~ /^resource/ && (tolower($3) ~ /gpu|cuda/ || $3 == named) && $5 == "hc" { print "-se", host }')
    section gridengine-hosts
    [ -z "$hosts" ] || limited 40 qconf $(printf '%s\n' "$hosts" | sort -u) 2>/dev/null | grep -E '^(hostname|complex_values) '
    section gridengine-queues
    limited 30 qconf -sq "$(limited 20 qconf -sql | paste -s -d , -)" 2>/dev/null | grep -E '^(qname|pe_list|complex_values) '
    section gridengine-environments
    environments=$(limited 20 qconf -spl 2>/dev/null | head -n 200 | sed 's/^/-sp /')
    # shellcheck disable=SC2086
    [ -z "$environments" ] || limited 30 qconf $environments 2>/dev/null | grep -E '^(pe_name|allocation_rule) '
    section gridengine-projects
    limited 20 qconf -sprjl 2>/dev/null
) fi
