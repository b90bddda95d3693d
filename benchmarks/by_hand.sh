# shellcheck shell=bash
# What a site's guide has its users type, with no pause to read it and no wrong guess at the build.
{
    set -e
    curl -fsSLo installer.sh "$INSTALLER"
    bash installer.sh -b -p ~/miniconda3
    # shellcheck source=/dev/null
    . ~/miniconda3/bin/activate
    conda create --yes --quiet --name mine "python=$PYTHON" pip
    conda activate mine
    pip install --quiet "torch==$TORCH" torchvision
    srun --gres=gpu:1 nvidia-smi
    srun --mem=4G python -c 'import torch, torchvision; print(torch.rand(9, 9) @ torch.rand(9, 9))'
} </dev/null
