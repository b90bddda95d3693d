-- A site's rules. Those that apply to a user are the lines of /etc/slurm/rules/UID.

local function gpu_requests(job)
    return table.concat({job.tres_per_job or "", job.tres_per_node or "", job.tres_per_socket or "",
                         job.tres_per_task or ""}, ",")
end

local function is_set(number, unset)
    return number ~= nil and number ~= unset
end

-- Each returns its message if the job breaks it.
local rules = {}

function rules.no_partition(job)
    if job.partition then
        return "Do not choose a partition: jobs are routed by the resources that they ask for."
    end
    job.partition = gpu_requests(job):match("a100") or "gtx1060"
end

function rules.no_mem(job)
    return (job.min_mem_per_node or job.min_mem_per_cpu or job.mem_per_tres)
        and "Memory requests are not allowed on this cluster.\nEach GPU comes with its share of the node's memory.\n"
        .. "Remove --mem, --mem-per-cpu and --mem-per-gpu, and submit again."
end

-- --gres and --gpus-per-node fill the same field. Only a variable that sbatch sets tells them apart.
function rules.no_gres(job)
    return job.tres_per_node and not (job.environment and job.environment.SLURM_GPUS_PER_NODE)
        and "--gres is not supported here: use --gpus or --gpus-per-node."
end

function rules.no_cpus(job)
    return (is_set(job.cpus_per_task, slurm.NO_VAL16) or job.cpus_per_tres)
        and "CPU counts are set by the site, in proportion to the GPUs."
end

function rules.need_account(job)
    return not job.account and "Every job must name the project to charge, with --account."
end

function rules.need_qos(job)
    return not job.qos and "No QoS was given. Choose one with --qos."
end

function rules.need_nodes(job)
    return not is_set(job.min_nodes, slurm.NO_VAL) and "The number of nodes is required (--nodes)."
end

function rules.need_gpu_type(job)
    for request in gpu_requests(job):gmatch("[^,]+") do
        if request:match("gpu$") or request:match("gpu:%d+$") then
            return "A GPU request must name a model, such as a100:1."
        end
    end
end

function rules.min_time(job)
    return job.time_limit < 30 and "The time limit must be at least 30 minutes."
end

function slurm_job_submit(job, partitions, uid)
    local file = io.open("/etc/slurm/rules/" .. uid)
    if not file then
        return slurm.SUCCESS
    end
    local names = file:read("*a")
    file:close()
    for name in names:gmatch("%S+") do
        local message = rules[name](job)
        if message then
            slurm.log_user("%s", message)
            return slurm.ERROR
        end
    end
    return slurm.SUCCESS
end

function slurm_job_modify(job, record, partitions, uid)
    return slurm.SUCCESS
end
