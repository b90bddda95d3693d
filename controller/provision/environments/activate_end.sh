# shellcheck shell=sh disable=SC2154
case $provision_options in *u*) set -u ;; esac
unset provision_options provision_file provision_env provision_existing provision_agent provision_site_packages
unset provision_version provision_prefix provision_conda provision_job provision_job_variables provision_default provision_by_gpu
unset -f provision_gpu_field provision_version_for_gpu provision_drop_cuda_toolkits
