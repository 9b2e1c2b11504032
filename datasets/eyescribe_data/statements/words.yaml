# The general words of clinical description, by what they do in a clause. It names no organ and no
# disease. Model-written: no clinician has checked it.
# An English word also stands for its plural and its forms in -ed, -ing and -ly.

# Each of these is read as the words on its left.
compounds:
  not clear: [blur, blurry, blurriness, fuzzy, indistinct, unclear, vague, ill defined, poorly defined,
    obscure, 模糊]
  not discernible: [indiscernible, indistinguishable, unrecognizable, unidentifiable, invisible,
    not visible, not be seen, 不可见, 不显示]
  not located: [unlocatable, 定位不明确, 定位不清, 定位困难]
  not regular: [irregular]
  not even: [uneven, heterogeneous, inhomogeneous, 不均, 不均匀]
  not smooth: [rough, 毛糙]
  mild not: [欠]
  mild not even: [欠均, 欠均匀]
  fairly even: [尚均, 尚均匀]
  mild moderate: [轻中度]
  moderate severe: [中重度]
  echoless 回声: [无回声]
  clear: [is anechoic, is echo free]
  normal: [within normal limits, wnl]

denials: ["no", not, none, nil, never, neither, nor, cannot, can't, unable, inability, absent, absence,
  negative, lack, free of, clear of, difficult, (-), 未, 无, 不, 没, 没有, 否, 阴性, 难以, 无法]
# These deny something of a finding that is there.
exceptions: [without, with no, but no, 不伴]
doubts: [possible, possibly, probable, probably, questionable, query, may, might, equivocal, "?",
  rule out, r/o, cannot be excluded, cannot be ruled out, not excluded, cannot exclude, suspicious,
  suspect, versus, vs, 可能, 可疑, 疑似, 疑, 待排, 待查, 不除外, 不排除, 不能除外, 不能排除]

degrees:
  trace: [trace, minimal, 微量]
  mild: [mild, slight, somewhat, subtle, 轻度, 轻微, 略, 略微, 略显, 稍, 稍微, 偏]
  faint: [faint, barely, vaguely, 隐约]
  fairly: [fairly, relatively, 尚, 基本]
  moderate: [moderate, 中度]
  marked: [marked, significant, obvious, noticeable, noticeably, notable, notably, prominent, evident,
    pronounced, substantial, definite, 明显, 较明显, 显著, 明确]
  severe: [severe, advanced, 重度, 严重]
  early: [early, 早期]
  partial: [partial, incomplete, 部分, 不完全]
  total: [total, complete, 完全]
  focal: [focal, localized, localised, 局限性, 局限, 局部, 局灶性]
  diffuse: [diffuse, 弥漫性, 弥漫]
  only: [only, 仅]
  few: [few, scanty, 少许, 少量]
  many: [many, multiple, several, numerous, abundant, 多个, 多发, 多处, 较多, 大量, 丰富, 较丰富]

# What is said of a healthy part.
healthy:
  normal: [normal, unremarkable, healthy, intact, 正常, 如常, 自然, 完整]
  good: [good, 好, 良好, 佳]
  clear: [clear, sharp, distinct, well defined, defined, 清晰, 清楚, 清, 锐利]
  discernible: [discernible, discern, distinguishable, recognizable, recognisable, identifiable,
    identify, 辨认, 辨, 分辨]
  located: [locate, locatable, localization, localisation, 定位]
  regular: [regular, 规整, 规则]
  even: [even, uniform, homogeneous, 均匀]
  smooth: [smooth, 光滑, 光整]

# Qualities that have opposites. Two clauses that differ in one never say the same.
values:
  low: [low, reduce, reduction, decrease, diminish, slow, weak, 低, 减低, 降低, 下降, 减少, 减慢, 减弱, 弱, 不足]
  high: [high, raise, increase, elevate, fast, strong, 高, 增高, 升高, 增加, 增快, 增强, 强]
  medium: [medium, 等回声, 中等]
  echoless: [anechoic, echoless]
  large: [large, larger, major, main, enlarge, 增大, 肿大, 主干, 主要, 大, 较大]
  small: [small, smaller, fine, tiny, 小, 较小, 细小, 缩小]
  thick: [thick, thicken, 增厚, 粗, 增粗]
  thin: [thin, 薄, 变薄, 变细, 纤细]
  wide: [wide, widen, dilate, dilation, dilatation, 扩张, 增宽]
  narrow: [narrow, attenuate, 狭窄, 变窄]
  deep: [deep, 深]
  shallow: [shallow, 浅]
  solid: [solid, 实性]
  cystic: [cystic, 囊性]
  mixed: [囊实性, 混合]
  hard: [hard, 硬性]
  soft: [soft, 软性]
  wet: [wet, 湿性]
  dry: [dry, 干性]
  open: [open, 开放]
  closed: [closed, 关闭, 闭合]
  attached: [attached, flat, 在位, 平伏]
  detached: [detached, 脱离]
  benign: [benign, 良性]
  malignant: [malignant, 恶性]
  new: [new, acute, fresh, 新鲜, 急性]
  old: [old, chronic, 陈旧, 慢性]
  stable: [stable, unchanged, 稳定]
  better: [better, improve, resolve, 好转, 吸收, 消退]
  worse: [worse, worsen, progress, 加重, 进展]
  anterior: [anterior, 前部]
  posterior: [posterior, 后部]
  bright: [vivid, 鲜明]
  dim: [dim, dull, dark, muted, 暗淡, 暗]
  pale: [pale, pallor, 苍白, 色淡]
  white: [white, whitish, 白色]
  yellow: [yellow, yellowish, 黄色, 黄白色]
  poor: [poor, 差]

# Each of these is read as the word on its left.
synonyms:
  margin: [edge, border, boundary, boundaries, outline, contour]
  image: [photo, photograph, picture, scan]
  color: [colour, coloration, hue]
  red: [reddish]
  haze: [hazy, haziness, mist, misty, fog, foggy]
  vessel: [vascular, vasculature, blood vessel]
  second: [secondary]
  边缘: [边界, 轮廓]
  图像: [照片, 图片]
  颜色: [色彩, 色泽]
  橘红: [橙红, 橘红色, 橙红色]
  雾: [雾感, 雾状, 雾状感]
  二级: [2级]
  占位: [占位性病变, 占位病变]
  径: [大小, 范围, 直径]
  最: [大者, 较大者]
  清晰度: []
  部: [大部]

# A clause of these alone describes whatever came before it.
attributes: [margin, shape, size, wall, surface, 边缘, 形态, 径, 壁, 表面]

fillers: [a, an, the, this, these, that, it, its, their, there, is, are, was, were, be, been, has, have,
  can, could, do, does, of, in, "on", at, to, by, for, from, into, within, against, as, and, or, but, with,
  while, which, though, although, albeit, however, also, still, all, both, bilateral, each, any, some,
  overall, generally, predominantly, approximately, about, accurate, precise, appear, seem, show, display,
  exhibit, reveal, demonstrate, present, presence, see, seen, visible, note, observe, detect, find, found,
  evidence, sign, accompany, accompanied, area, region, structure, order, level, suggest, suggestive,
  indicate, indicative, consistent, consider, consideration, should, given, measure, eye,
  based, observation, therefore,
  可见, 可, 见, 见到, 探及, 探到, 记录到, 发现, 显示, 扫查, 示, 呈, 呈现, 有, 混有, 存在, 提示, 考虑, 表明, 为, 的, 了,
  在, 于, 另, 其, 该, 上述, 均, 都, 各, 及, 和, 与, 或, 且, 但, 仍, 能, 内, 中, 上, 处, 距, 区域, 象限, 约, 分别,
  一, 一个, 整体, 准确, 双侧, 两侧, 双, 综合, 综上, 以上, 观察, 可以]
